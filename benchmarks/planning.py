"""The longest plans within the stated limits, and a plan on two threads against one."""

import os
import time
from unittest.mock import patch

import numpy as np
from gymnasium.spaces import Box, Discrete

import holler
from benchmarks.harness import Entry, compare, report
from holler.agent.on_graph import GraphBasis

EPISODE = 1000
# Variables, actions, samples, the noise of a step, and whether the variables are angles that wrap.
HARDEST = {
    "4 variables, 32 actions": (4, 32, 20_000, 0.0, False),
    "4 noisy variables, 32 actions": (4, 32, 20_000, 0.02, False),
    "6 noisy variables, 5 actions": (6, 5, 200_000, 0.02, False),
    "6 variables, 32 actions": (6, 32, 200_000, 0.0, False),
    "6 noisy angles, 32 actions": (6, 32, 200_000, 0.02, True),
    "64 variables, on networks": (64, 32, 200_000, 0.02, False),
}


def rough_log(variables, actions, samples, noise, wraps):
    """Slow and rippled dynamics, which need long edges, a long trend and many instances."""
    rng = np.random.default_rng(0)
    copies = samples // EPISODE
    pushes, mixture = rng.normal(size=(actions, variables)), rng.normal(size=(variables,) * 2)
    labels = rng.integers(actions, size=(EPISODE, copies))
    states = [rng.uniform(-3, 3, (copies, variables))]
    for label in labels:
        now = states[-1]
        change = 0.02 * (pushes[label] + np.sin(now @ mixture.round()) - 0.2 * now * (not wraps))
        after = now + change + noise * rng.normal(size=now.shape)
        states.append((after + np.pi) % (2 * np.pi) - np.pi if wraps else after)
    states = np.swapaxes(states, 0, 1)
    before, after = (part.reshape(-1, variables) for part in (states[:, :-1], states[:, 1:]))
    over = np.arange(samples) % EPISODE == EPISODE - 1
    return holler.Transitions(before, labels.T.ravel(), after, np.cos(after).sum(1), truncated=over)


def planner(variables, actions, *rest):
    """A call that makes one plan from a log, with the longest default horizon."""
    log = rough_log(variables, actions, *rest)
    spaces = {
        "observation_space": Box(-np.inf, np.inf, (variables,), np.float64),
        "action_space": Discrete(actions),
    }
    return lambda: holler.Agent(**spaces, gamma=0.999, seed=0).ingest(log)


def longest():
    for name, task in HARDEST.items():
        plan, began = planner(*task), time.process_time()
        plan()
        report(f"one plan: {name}", time.process_time() - began, "s", at_most=10)


def on_threads(task, steps):
    """The plan that an agent makes of its own steps. Most plans keep the last one's metric."""
    agent = holler.Agent(task, seed=0).learn(steps)
    learner, last = agent._learner, agent._learner.basis

    def set_up(threads, keeps_metric):
        def plan():
            evidence = learner.evidence(agent._core.rows)
            if keeps_metric:
                evidence.keep_metric(last.evidence)
            with patch.dict(os.environ, OMP_NUM_THREADS=str(threads)):
                GraphBasis.make(learner.brief, evidence, False, last, afresh=True)

        return plan

    for name, keeps, target in (("a graph plan", True, 1.7), ("with a new metric", False, None)):
        entries = Entry("2 threads", set_up, 2, keeps), Entry("1 thread", set_up, 1, keeps)
        compare(f"{task}: {name}", *entries, target=target, unit="plan", clock=time.perf_counter)


def main(words=("longest", "threads")):
    if "longest" in words:
        longest()
    if "threads" in words:
        on_threads("holler/MountainCar4D-v0", 2000)
