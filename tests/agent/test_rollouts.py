"""Imagined rollouts and PPO's loss in C, against NumPy and SciPy."""

import numpy as np
import pytest
from scipy import special, stats

from holler.agent.planners._policy import Policy
from holler.model._networks import FACTOR, Network, Optimiser, Stepper
from holler.model.scales import ActionScales, Scales, singles

DIM, UNIT, SHARE, NOISE, EDGE, ENDING = 5, 0.2, 0.7, 0.3, 1.5, 0.1
KINDS = [ActionScales(np.zeros(2), np.ones(2)), ActionScales(labels=np.array([3, 1, 4]))]
pytestmark = pytest.mark.parametrize("actions", KINDS, ids=["amounts", "labels"])


@pytest.fixture(autouse=True, params=["baseline", "avx2", "avx512", "widest"])
def error(request, monkeypatch):
    """Only the widest set may round to 16 bits."""
    monkeypatch.setenv("HOLLER_ISA", request.param)
    return 2e-2 if request.param == "widest" else 1e-4


def scrambled(inputs, outputs, rng):
    network = Network(inputs, 64, outputs)
    network.weights[:] = rng.normal(0, 0.12, len(network.weights))
    return network


def world(actions, noise=NOISE):
    rng, one = np.random.default_rng(0), np.ones(DIM)
    scales = Scales(*np.outer([0, 1, -EDGE, EDGE, UNIT, -9, 9, 0, 0], one))
    network = scrambled(DIM, int(actions.labels.sum()) or 2 * actions.parts, rng)
    members = [scrambled(DIM + actions.features, 2 * DIM, rng) for _ in range(3)]
    ending = Network(2 * DIM + actions.features, 16, 2)
    ending.layers[2][-1, 0] = special.logit(ENDING)
    trend = np.array([(0, -1, 2, 1, 0, 0), (1, 3, 1, 0, -1e30, 0.5)], FACTOR)
    table = np.outer([0, UNIT, SHARE, noise, -EDGE, EDGE, -9, 9, 0], one).astype(np.float32)
    states = singles(rng.uniform(-EDGE, EDGE, (640, DIM)))
    policy = Policy(network, scales, actions, 0.05)
    return policy, Stepper(members, ending, trend, table), members, states


def expected(member, inputs):
    outputs = member(inputs)
    means = SHARE * outputs[:, :DIM]
    means[:, 3] += 0.5 * np.maximum(2 * inputs[:, 0] + 1, 0) * inputs[:, 1]
    return means, 0.003 + np.exp(np.minimum(outputs[:, DIM:], 1.5))


def log_chance_and_entropy(actions, outputs, drawn):
    """Both up to a constant."""
    if len(actions.labels):
        parts = np.split(outputs, np.cumsum(actions.labels)[:-1], axis=1)
        logs, rows = [special.log_softmax(part, axis=1) for part in parts], np.arange(len(drawn))
        chosen = sum(log[rows, a] for log, a in zip(logs, drawn.T.astype(int), strict=True))
        return chosen, sum(stats.entropy(np.exp(log), axis=1) for log in logs)
    means, raw = np.split(outputs, 2, axis=1)
    widths = -1.4 + 1.4 * raw / (1 + abs(raw))
    logs = stats.norm.logpdf(drawn, means, np.exp(widths)) + np.log(2 * np.pi) / 2
    return logs.sum(axis=1), widths.sum(axis=1)


def test_greedy_rollouts_without_noise_follow_the_model(actions, error):
    policy, model, members, first = world(actions, noise=0)
    start = np.full((1, DIM), 0.25, np.float32)
    states, choices, outcomes, lasted, excess, doubt = policy.imagine(
        model, first, start, 2, 1, 0, greedy=True
    )
    for t in range(2):
        chosen = choices[t, :, :-2] if len(actions.labels) else choices[t, :, :-2].clip(-1, 1)
        acted = np.array([policy.act(state) for state in states[t].astype(float)])
        assert np.isclose(chosen, acted, atol=error).mean() > 0.99  # labels can all but tie
        inputs, rows = singles(states[t], actions.encode(chosen)), np.arange(len(first))
        frees = states[t] + UNIT * np.array([expected(member, inputs)[0] for member in members])
        changes = (frees.clip(-EDGE, EDGE) - states[t]) / UNIT
        own, other = changes[rows // 64 % 3, rows], changes[(rows // 64 + 1) % 3, rows]
        free, after = frees[rows // 64 % 3, rows], states[t] + UNIT * own
        whole = singles(after, inputs[:, DIM:], own)
        np.testing.assert_allclose(outcomes[t, 0], whole, atol=error)
        np.testing.assert_allclose(excess[t], abs(free - after).sum(axis=1), atol=error)
        np.testing.assert_allclose(doubt[t], np.mean((own - other) ** 2, axis=1) ** 0.5, atol=error)
        going = lasted[t, :, None] == 1
        np.testing.assert_allclose(states[t + 1], np.where(going, after, start), atol=error)
    likeliest = model.outcomes(inputs[:99])[..., -DIM:]
    np.testing.assert_allclose(likeliest, changes[:, :99], atol=1e-5)


def test_draws_have_the_chances_that_they_state(actions, error):
    policy, model, members, first = world(actions)
    first = np.tile(first[0] / 2, (64 * 30, 1))
    _, choices, outcomes, lasted, _, _ = policy.imagine(model, first, first, 1, 3, 5)
    drawn, stated, outputs = choices[0, :, :-2], choices[0, :, -2], policy.network(first)
    logs = log_chance_and_entropy(actions, outputs, drawn)[0]
    np.testing.assert_allclose(stated, logs, atol=5 * error)
    if len(actions.labels):
        _, where, counts = np.unique(drawn, axis=0, return_index=True, return_counts=True)
        chances = np.exp(logs[where].astype(float))
        assert stats.chisquare(counts, chances / chances.sum() * len(first)).pvalue > 1e-3
    else:
        raw = outputs[:, 2:]
        z = (drawn - outputs[:, :2]) / np.exp(-1.4 + 1.4 * raw / (1 + abs(raw)))
        assert stats.kstest(z.ravel(), "norm").statistic < 0.04
    own = np.arange(len(first)) // 64 % 3 == 0
    means, spreads = expected(members[0], singles(first, outcomes[0, 0, :, DIM:-DIM])[own])
    z = (outcomes[0, 0, own, -DIM:] - means) / (NOISE * spreads)
    np.testing.assert_allclose(z.T @ z / len(z), np.eye(DIM), atol=0.2)
    chances = [*stats.geom.pmf([1, 2, 3], ENDING), (1 - ENDING) ** 3]
    assert stats.chisquare(np.bincount(lasted[0]), np.multiply(chances, len(first))).pvalue > 1e-3


def test_rollouts_depend_on_the_seed_and_not_on_threads(actions):
    policy, model, _, first = world(actions)
    alone, shared, other = (
        policy.imagine(model, first, first, 8, 2, **settings)
        for settings in (
            {"seed": 1},
            {"seed": 1, "threads": 3},
            {"seed": 2},
        )
    )
    np.testing.assert_equal(shared, alone)
    assert (other[3] != alone[3]).mean() > 0.2


def test_a_rollout_that_is_lost_starts_anew(actions):
    policy, model, _, first = world(actions)
    start = np.full((1, DIM), 0.25, np.float32)
    most = np.median(policy.imagine(model, first, start, 1, 1, 0)[-1])
    states, _, _, lasted, _, doubt = policy.imagine(model, first, start, 3, 1, 0, most_doubt=most)
    np.testing.assert_equal((states[1:] == start).all(axis=2), (doubt > most) | (lasted == 0))


def test_the_gradient_is_that_of_the_clipped_objective(actions, error):
    policy, model, _, first = world(actions)
    rng, first = np.random.default_rng(1), first[:128]
    choices = policy.imagine(model, first, first, 1, 1, 0)[1][0, :100]
    first = first[:100]
    choices[:, -2] += rng.choice([-0.5, 0.0, 0.5], 100)  # far from the kinks
    choices[:, -1] = rng.normal(size=100)
    old, advantages = choices[:, -2:].T.astype(float)

    def losses(outputs):
        logs, entropy = log_chance_and_entropy(actions, outputs, choices[:, :-2])
        ratio = np.exp(logs - old)
        gain = np.minimum(ratio * advantages, ratio.clip(0.8, 1.2) * advantages)
        beyond = 0 if len(actions.labels) else np.maximum(abs(outputs[:, :2]) - 1, 0) ** 2
        return 0.01 * np.sum(beyond, axis=-1) - gain - 0.05 * entropy

    outputs = policy.network(first).astype(float)
    steps = 1e-6 * np.eye(outputs.shape[1])
    slopes = np.transpose([losses(outputs + h) - losses(outputs - h) for h in steps]) / 2e-6
    optimiser = Optimiser(policy.network, policy)
    optimiser.learn(first, choices, [np.arange(100)], 0.0)
    linear = Network(*policy.network.sizes, optimiser.gradient).layers[3]
    np.testing.assert_allclose(linear, first.T @ slopes, atol=error * abs(linear).max())
