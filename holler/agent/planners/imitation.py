"""Start a policy as a copy of the graph's, so that a change of planner loses little."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from holler.agent.planners.practice import DECAY, Learner, Problem, practise
from holler.data.arrays import Floats
from holler.model._networks import Optimiser, Squares
from holler.model.readout import BATCH, falling
from holler.model.scales import singles

STEPS, RATE = 4000, 0.01
FIRM = 3.0  # the logit of a shown label, above the others'; more leaves less to try
APPRAISAL = 30  # rounds in which only the value learns, lest a beginner's values undo the copy


class Advice(NamedTuple):
    """Observations from all over, and the flat action to take at each."""

    observations: Floats
    actions: Floats


def imitate(task: Problem, learner: Learner, advice: Advice, rng: Generator) -> Learner:
    """Change the learner's networks in place, as ``practise`` does."""
    policy = learner.policy
    states, shown = (
        policy.scales.states(advice.observations),
        policy.actions.encode(advice.actions),
    )
    outputs = FIRM * shown if len(policy.actions.labels) else singles(shown, 0 * shown)
    batches = rng.integers(len(states), size=(STEPS, BATCH), dtype=np.int32)
    optimiser = Optimiser(policy.network, Squares(outputs.shape[1]), DECAY)
    optimiser.learn(states, outputs, batches, falling(RATE, STEPS))
    return practise(task, learner, APPRAISAL, rng, waiting=APPRAISAL)
