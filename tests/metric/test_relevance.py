"""Telling state from junk, on logs whose true structure is known."""

import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from scipy.signal import lfilter

import holler
from holler import Transitions
from holler.data.faults import sound_steps
from holler.metric import relevance
from holler.metric.evidence import Signals, needed

JUNK = {
    "white": lambda t, noise: noise,
    "drift": lambda t, noise: lfilter([1], [1, -0.98], noise),
    "walk": lambda t, noise: noise.cumsum(),
    "smooth": lambda t, noise: lfilter([1], [1, -1.9, 0.9025], noise),
    "clock": lambda t, noise: t,
    "sinusoid": lambda t, noise: np.sin(t / 11),
    "noisy sinusoid": lambda t, noise: np.sin(t / 7) + 0.1 * noise,
}


def padded(log, seed=0):
    """Add each kind of junk twice, running on and restarting with each episode, and rescale."""
    rng = np.random.default_rng(seed)
    rows = np.arange(len(log)) + log.episodes
    columns = [
        np.concatenate([make(np.arange(n), rng.normal(size=n)) for n in lengths])
        for make in JUNK.values()
        for lengths in ([rows[-1] + 2], log.episode_lengths + 1)
    ]
    junk = np.column_stack(columns)
    scales = 10 ** rng.uniform(-3, 3, log.observations.shape[1] + len(columns))
    before = np.float32(np.hstack([log.observations, junk[rows]]) * scales)
    after = np.float32(np.hstack([log.next_observations, junk[rows + 1]]) * scales)
    return Transitions(before, log.actions, after, log.rewards, log.terminated, log.truncated)


@cache
def random_log(task, steps=2000, policy="random"):
    return holler.collect(f"holler/{task}", steps=steps, seed=1, policy=policy)


TASKS = ["MountainCar-v0", "CartPole-v1", "Acrobot-v1", "Pendulum-v1", "MountainCar4D-v0"]


@pytest.mark.parametrize("task", TASKS)
def test_all_junk_goes_and_nothing_else(task):
    log = random_log(task)
    assert relevance(padded(log)).kept.tolist() == list(range(log.observations.shape[1]))


@pytest.mark.parametrize("task", [*TASKS, "MountainCarNoisy-v0", "MountainCarConvoluted-v0"])
@pytest.mark.parametrize(("steps", "policy"), [(200, "persistent"), (500, "random")])
def test_a_short_log_loses_no_needed_column(task, steps, policy):
    log = random_log(task, steps, policy)
    kept, dropped = relevance(padded(log))
    width = log.observations.shape[1]
    assert kept[:width].tolist() == list(range(width))
    assert "a clock" in dropped.values()


def test_rows_in_any_order():
    log = padded(random_log("CartPole-v1"))
    assert relevance(log[np.random.default_rng(0).permutation(2000)]).kept.tolist() == [0, 1, 2, 3]


def test_a_long_log_is_sampled():
    assert relevance(padded(random_log("CartPole-v1", 20_000))).kept.tolist() == [0, 1, 2, 3]


def spring(force=None, reward=None, ends=None, policy=None, fixed=False):
    """A damped pendulum and a third column w that no action reaches, in episodes of 100 steps."""
    rng = np.random.default_rng(1)
    rows, time, w = [], 0, 0.0
    for _ in range(2000):
        if not time:
            x, v, w = rng.uniform(-1, 1), 0.0, rng.uniform(-1, 1)
        before, action = (x, v, w), policy(x, v) if policy else rng.integers(-1, 2)
        v += 0.05 * (action - np.sin(x)) - 0.03 * v + (force(action, w) if force else 0)
        x += 0.3 * v
        pay, end = reward(x, w) if reward else -1, bool(ends and ends(x, w))
        w = w if fixed else 0.98 * w + 0.2 * rng.normal()
        time = 0 if end else (time + 1) % 100
        rows.append((before, action, (x, v, w), pay, end))
    return Transitions(*zip(*rows, strict=True))


@pytest.mark.parametrize(
    "link",
    [
        {"force": lambda action, w: 0.02 * w},
        {"force": lambda action, w: 0.02 * w * w},
        {"force": lambda action, w: 0.025 * action * w, "fixed": True},
        {"reward": lambda x, w: -abs(x - w), "fixed": True},
        {"reward": lambda x, w: abs(x - w) < 0.3, "fixed": True},
        {"ends": lambda x, w: abs(x - w) < 0.1, "fixed": True},
    ],
    ids=["wind", "squared wind", "mass", "graded goal", "sparse goal", "ending goal"],
)
def test_a_column_that_only_drives_others_is_kept(link):
    assert relevance(padded(spring(**link))).kept.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "policy", [None, lambda x, v: 0, lambda x, v: -x - 2 * v], ids=["random", "idle", "feedback"]
)
def test_the_same_column_without_its_link_is_dropped(policy):
    assert relevance(padded(spring(policy=policy))).kept.tolist() == [0, 1]


def test_what_foretells_a_driver_is_kept_with_it():
    rng, hours = np.random.default_rng(0), np.arange(1501) * np.pi / 12
    charge, bought = [0.5], np.sign(rng.normal(size=1500) - np.sin(hours[:-1]))
    for amount in bought:
        charge.append(np.clip(charge[-1] + 0.15 * amount, 0, 1))
    seen = np.column_stack([charge, np.sin(hours), np.cos(hours)])
    paid, over = -np.diff(charge) * (2 + seen[:-1, 1]), np.arange(1500) % 48 == 47
    log = Transitions(seen[:-1], bought[:, None], seen[1:], paid, truncated=over)
    assert relevance(padded(log)).kept.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "aim", [lambda t: (t > 10) & (t < 20), lambda t: 20 * (t == 29)], ids=["schedule", "deadline"]
)
def test_a_clock_is_kept_if_the_reward_keeps_time(aim):
    rng, t = np.random.default_rng(0), np.arange(600) % 30
    pushes = rng.uniform(-1, 1, 600)
    after = 0.1 * pushes.reshape(-1, 30).cumsum(axis=1).ravel()
    steps = np.c_[np.roll(after, 1) * (t > 0), t], pushes[:, None], np.c_[after, t + 1]
    for wanted, kept in (aim(t), [0, 1]), (0, [0]):
        log = Transitions(*steps, -np.abs(after - wanted), truncated=t == 29)
        assert relevance(log).kept.tolist() == kept


def test_reasons():
    log = random_log("MountainCar-v0")
    rows = np.arange(len(log)) + log.episodes
    time, noise = np.arange(rows[-1] + 2), np.random.default_rng(0).normal(size=(2, rows[-1] + 2))
    junk = np.column_stack([0 * time + 0.1, time, np.sin(time), noise[0], noise[1].cumsum()])
    before, after = (
        np.hstack([side, 32 - 1.8 * side[:, 1:], junk[at], log.episodes[:, None]])
        for side, at in ((log.observations, rows), (log.next_observations, rows + 1))
    )
    assert relevance(Transitions(before, log.actions, after, names=list("xvabcdefg"))).dropped == {
        2: "a copy of v",
        3: "constant",
        4: "a clock",
        5: "a signal that repeats by itself",
        6: "noise",
        7: "drifts by itself, without effect",
        8: "fixed within episodes, and without effect",
    }


def test_independent_drifts_seldom_pass_for_linked():
    drifts = lfilter([1], [1, -0.98], np.random.default_rng(0).normal(size=(2000, 80)), axis=0)
    evidence, r2 = Signals(drifts[:, :40]).against(Signals(drifts[:, 40:]))
    assert np.mean(2000 * r2 > needed(0.01, 1)) > 0.5  # as the textbook test would have it
    assert np.mean(evidence > needed(0.01, 1)) < 0.02


def test_it_needs_no_scikit_learn():
    code = "import sys; from holler.metric import relevance; sys.exit('sklearn' in sys.modules)"
    subprocess.run([sys.executable, "-P", "-c", code], check=True)


def test_it_is_reached_from_the_package_in_a_fresh_interpreter():
    subprocess.run(
        [sys.executable, "-P", "-c", "import holler; holler.metric.relevance"], check=True
    )


def beside(log, junk):
    rows = np.arange(len(log)) + log.episodes
    before, after = (
        np.c_[log.observations, junk[rows]],
        np.c_[log.next_observations, junk[rows + 1]],
    )
    return Transitions(before, log.actions, after, log.rewards, log.terminated, log.truncated)


HEAVY = {
    "t(2)": lambda rng, size: rng.standard_t(2, size),
    "Cauchy": lambda rng, size: rng.standard_cauchy(size),
    "spikes": lambda rng, size: rng.normal(size=size) * np.where(rng.random(size) < 0.003, 100, 1),
    "drift": lambda rng, size: lfilter([1], [1, -0.9], rng.standard_t(2, size), axis=0),
    "walk": lambda rng, size: rng.standard_cauchy(size).cumsum(axis=0),
}


@pytest.mark.parametrize("kind", HEAVY)
def test_junk_with_heavy_tails_goes_and_takes_no_rows_with_it(kind):
    for seed in range(4):
        log = beside(random_log("Pendulum-v1"), HEAVY[kind](np.random.default_rng(seed), (2100, 6)))
        assert relevance(log).kept.tolist() == [0, 1, 2]
        assert sound_steps(log).mean() > 0.995


@pytest.mark.parametrize("kind", ["Cauchy", "rare blows"])
def test_a_disturbance_with_heavy_tails_is_kept(kind):
    rng = np.random.default_rng(0)
    pushes, blows = rng.uniform(-1, 1, 2001), rng.standard_cauchy(2001)
    if kind == "rare blows":
        blows = 1.0 * (np.arange(2001) % 457 == 300)
    seen = np.c_[lfilter([0, 1], [1, -0.9], pushes + blows) + 0.02 * rng.normal(size=2001), blows]
    assert relevance(Transitions(seen[:-1], pushes[:-1], seen[1:])).kept.tolist() == [0, 1]


def test_a_contact_whose_switches_are_paid_is_kept_and_an_idle_switch_is_not():
    rng = np.random.default_rng(0)
    pushes = rng.uniform(-1, 1, 2001)
    place = lfilter([0, 1], [1, -0.9], pushes)
    seen = np.c_[place, np.cumsum(rng.random((2001, 2)) < 0.01, axis=0) % 2]
    rewards = 10 * np.diff(seen[:, 1]) - np.abs(place[1:]) + rng.normal(size=2000)
    assert relevance(Transitions(seen[:-1], pushes[:-1], seen[1:], rewards)).kept.tolist() == [0, 1]


def with_set_point(log, reward, changing):
    """Add a set-point for the first column, and a column like it that nothing depends on."""
    rng = np.random.default_rng(0)
    rows = np.arange(len(log)) + log.episodes
    owners = np.repeat(np.arange(log.episodes[-1] + 1), log.episode_lengths + 1)
    spells = (
        np.cumsum(rng.random((len(owners), 2)) < 0.02, 0) if changing else np.c_[owners, owners]
    )
    levels = rng.uniform(-1, 1, (len(owners), 2))[spells, [0, 1]]
    place = log.next_observations[:, 0]
    gaps = np.abs((place - place.mean()) / place.std() - levels[rows, 0])
    log = beside(log, levels)
    fields = log.observations, log.actions, log.next_observations
    return Transitions(*fields, reward(gaps, log.terminated), log.terminated, log.truncated)


@pytest.mark.parametrize("changing", [False, True])
@pytest.mark.parametrize(
    "reward",
    [
        lambda gaps, ends: np.where(ends, -1000, -gaps),
        lambda gaps, ends: np.where(ends, -1000, gaps < 0.5),
        lambda gaps, ends: np.where(np.roll(ends, 3), -1000, -gaps),
        lambda gaps, ends: np.where(ends, -gaps, 0),
        lambda gaps, ends: np.where(ends, np.where(gaps < 0.8, 100, -100), -1),
    ],
    ids=["graded", "sparse", "penalty before the end", "paid at the end", "won or lost"],
)
def test_a_set_point_is_kept_whatever_else_the_reward_holds(reward, changing):
    log = with_set_point(random_log("CartPole-v1", 4000), reward, changing)
    assert relevance(log).kept.tolist() == [0, 1, 2, 3, 4]
    assert holler.Holler().fit(log).feature_importances_[4] > 0.001


def test_a_set_point_that_was_hardly_tried_is_kept():
    log = with_set_point(random_log("Pendulum-v1", 450), lambda gaps, _: np.exp(-(gaps**2)), False)
    assert 3 in relevance(log).kept


def test_fault_codes_change_no_verdict():
    log = padded(random_log("CartPole-v1"))
    before, after = log.observations.copy(), log.next_observations.copy()
    rows = np.random.default_rng(0).choice(np.flatnonzero(np.diff(log.episodes) == 0), 60, False)
    for column, code, some in zip(
        (1, 3, 4), (-9999, 9.9e37, 2**31 - 1), rows.reshape(3, -1), strict=True
    ):
        after[some, column] = before[some + 1, column] = code
    coded = Transitions(before, log.actions, after, log.rewards, log.terminated)
    assert relevance(coded).dropped == relevance(log).dropped
