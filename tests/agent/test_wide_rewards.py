"""Rewards that span orders of magnitude: runaways, huge penalties and narrow peaks."""

import numpy as np
import pytest

import holler
from holler.agent.dead_time import dead_time
from holler.agent.planners.policy import PolicyPlanner
from holler.agent.planners.runaways import without_runaways
from holler.data.transitions import Transitions
from holler.model.readout import fit_mixture
from holler.model.scales import ActionScales, singles

STEPS = np.arange(41.0)
CALM, DIVERGING = np.cos(STEPS), 1.3**STEPS


def episodes(*paths, ends="truncated"):
    before, after = (np.concatenate([p[s] for p in paths]) for s in (slice(-1), slice(1, None)))
    last = np.isin(np.arange(len(after)), np.cumsum([len(path) - 1 for path in paths]) - 1)
    return Transitions(before, np.zeros(len(after), int), after, -(after**2), **{ends: last})


def test_a_runaway_is_cut_short_just_after_it_leaves():
    kept = without_runaways(episodes(DIVERGING, CALM, -DIVERGING))
    assert kept.episode_lengths.tolist() == [9, 40, 9]
    np.testing.assert_array_equal(kept.next_observations[:9, 0], DIVERGING[1:10])


@pytest.mark.parametrize(
    "log",
    [
        episodes(CALM, np.minimum(DIVERGING, DIVERGING[::-1]), CALM),
        episodes(CALM, DIVERGING, ends="terminated"),
        episodes(DIVERGING),
        episodes(CALM, CALM + 50 * (STEPS > 20)),
        episodes(*[STEPS] * 25),
    ],
    ids=["comes back", "crashes", "is never reset", "set-point jumps", "cannot be avoided"],
)
def test_other_excursions_are_kept(log):
    assert len(without_runaways(log)) == len(log)


def test_a_huge_penalty_drowns_no_detail_and_a_random_one_counts_in_full():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 1000)
    cliff = fit_mixture(singles(x), -np.abs(x) - 1000 * (x > 0.8), None, rng)
    np.testing.assert_allclose(cliff(singles([-0.6, -0.2, 0.4])), [-0.6, -0.2, -0.4], atol=0.06)
    assert cliff(singles([0.9]))[0] == pytest.approx(-1000, rel=0.3)
    rewards = -np.abs(x) - 1000 * (rng.random(1000) < 0.05)
    lottery = fit_mixture(singles(x), rewards, None, rng)
    assert lottery(singles(x)).mean() == pytest.approx(rewards.mean(), rel=0.2)


def test_the_far_tail_of_a_narrow_peak_leads_to_it():
    rng = np.random.default_rng(0)
    before, push = rng.uniform(-1, 0, (200, 2)), rng.uniform(-1, 1, (200, 2))
    after = before + 0.1 * push
    log = Transitions(before, push, after, np.exp(-50 * np.square(after - 0.8).sum(axis=1)))
    plan = PolicyPlanner(ActionScales(np.zeros(2), np.ones(2)), 30, 0).plan(log)
    far = np.array([[-0.9, -0.9], [-0.9, -0.3], [-0.3, -0.9]])
    assert min(plan.learner.policy.act(state).min() for state in far) > 0.5


def test_a_runaway_under_a_saturated_action_shows_no_dead_time():
    rng = np.random.default_rng(0)
    x, u = np.zeros((16, 51)), np.zeros((16, 50))
    x[:, 0] = rng.uniform(-1, 1, 16)
    for t in range(50):
        held = (np.arange(16) % 8 > 0) | (t >= 15)
        u[:, t] = np.clip(rng.normal(0, 0.3, 16) - 2 * x[:, t] * held, -1, 1)
        x[:, t + 1] = 1.3 * x[:, t] + 0.5 * u[:, t]
    log = Transitions(x[:, :-1].ravel(), u.reshape(-1, 1), x[:, 1:].ravel())
    assert dead_time(log, log.actions) == 0


def test_a_log_of_runaways_gives_a_policy_that_holds_the_plant():
    rng = np.random.default_rng(0)
    x, u = np.zeros((20, 51)), rng.uniform(-1, 1, (20, 50))
    x[:, 0] = rng.uniform(-0.5, 0.5, 20)
    for t in range(50):
        x[:, t + 1] = 1.3 * x[:, t] + 0.5 * u[:, t]
    before, after = x[:, :-1].ravel(), x[:, 1:].ravel()
    log = Transitions(before, u.reshape(-1, 1), after, -(after**2))
    agent, now = holler.Agent.from_log(log, gamma=0.95, seed=0), np.array([[-0.8], [0.8]])
    for _ in range(40):
        now = 1.3 * now + 0.5 * agent.predict(now)[0]
    assert np.abs(now).max() < 0.5
