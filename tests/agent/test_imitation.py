"""What the networks take over from the graph, and the states from which they practise."""

import numpy as np
import pytest

import holler
from holler.agent.on_graph import GraphBasis
from holler.agent.on_networks import NetworkBasis
from holler.agent.planners.imitation import Advice
from holler.agent.planners.policy import PolicyPlanner
from holler.agent.planners.starts import likely_starts
from holler.data.transitions import Transitions
from holler.model._dynamics import encode
from holler.model.scales import ActionScales
from holler.model.steps import find_variables, observations_of


@pytest.mark.parametrize(
    "actions", [ActionScales(np.ones(1), np.ones(1)), ActionScales(labels=np.array([3]))]
)
def test_a_first_plan_keeps_the_examples_where_rewards_have_no_say(actions, monkeypatch):
    monkeypatch.setattr("holler.agent.planners.policy.ROUNDS", 4)
    rng = np.random.default_rng(0)
    x, u = rng.uniform(-1, 1, (100, 2)), rng.integers(3, size=(100, 1)).astype(float)
    log, seen = Transitions(x, u, 0.9 * x, x[:, 0]), rng.uniform(-1, 1, (2000, 2))
    shown = 2.0 * (seen[:, :1] * seen[:, 1:] > 0)
    policy = PolicyPlanner(actions, 50, 0).plan(log, advice=Advice(seen, shown)).best.policy
    corners = 0.5 * np.array([[1.0, 1], [1, -1], [-1, 1], [-1, -1]])
    assert [policy.act(obs)[0] for obs in corners] == pytest.approx([2, 0, 0, 2], abs=0.3)


def test_states_turn_back_into_observations_with_angles_and_older_frames():
    steps = np.arange(200)
    angle, place = (0.3 * steps + np.pi) % (2 * np.pi) - np.pi, np.sin(steps / 9)
    rows = np.column_stack([np.roll(place, 1), angle, place, np.full(200, 7.0)])[1:]
    log = Transitions(rows[:-1], np.zeros((198, 1)), rows[1:])
    variables = find_variables(log, range(3))
    assert variables["frequency"].any() and (variables["base"] != variables["column"]).any()
    again = observations_of(variables, encode(variables, rows), rows.mean(axis=0))
    np.testing.assert_allclose(again, rows, atol=1e-6)


def test_likely_starts_change_only_what_differs_between_starts():
    rng = np.random.default_rng(0)
    states, starts = rng.normal(size=(50, 2)), np.array([[-1, 0.1], [1, 0.1]])
    guessed = likely_starts(states, starts, rng)
    assert (guessed[:, 0] == states[:, 0]).all() and (guessed[:, 1] == 0.1).all()
    assert not len(likely_starts(states, starts[:1], rng))


def test_on_networks_a_pendulum_does_about_as_well_as_on_the_graph():
    agent, scores = holler.Agent("Pendulum-v1", seed=47), []
    for steps, kind in ((740, GraphBasis), (60, NetworkBasis)):
        assert isinstance(agent.learn(steps)._learner.basis, kind)
        scores.append(holler.evaluate(agent, "Pendulum-v1", 50, seed=0).mean())
    assert scores[1] > 1.15 * scores[0]
