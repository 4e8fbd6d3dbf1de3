import numpy as np
import pytest

import holler
from holler import Transitions
from holler.data.faults import coded_readings, find_faults, sound_steps, without_faults

N = 2000
CODES = [-999, -999.9, 9999, 32767, -32768, 65535, 3276.7, 9.9e37, -1.7e308, 2**32 - 1]


def rig(seed=0):
    """A smooth sensor, a noisy one, an action and a reward, as columns of N + 1 rows."""
    rng = np.random.default_rng(seed)
    u, x = rng.uniform(-1, 1, N + 1), np.zeros(N + 1)
    for t in range(N):
        x[t + 1] = 0.95 * x[t] + 0.3 * u[t]
    return np.column_stack([x, rng.normal(size=N + 1), u, -(x**2)]), rng


def log_of(table, **flags):
    return Transitions(table[:-1, :2], table[:-1, 2:3], table[1:, :2], table[:-1, 3], **flags)


def spoiled(rows, column):
    steps = np.union1d(rows, rows - 1) if column < 2 else rows
    return steps[(steps >= 0) & (steps < N)]


def flagged(table, **flags):
    return np.flatnonzero(~sound_steps(log_of(table, **flags)))


@pytest.mark.parametrize("column", range(4))
@pytest.mark.parametrize("code", CODES)
def test_a_code_is_found_however_often_it_comes(code, column):
    clean, rng = rig()
    for rows in ([0], [700], rng.choice(N, 160, replace=False), np.r_[300:500, 900:1100]):
        for written in (code, np.float32(code)) if abs(code) < 1e38 else (code,):
            table = clean.copy()
            table[rows, column] = written
            np.testing.assert_array_equal(flagged(table), spoiled(np.sort(rows), column))


def test_each_of_several_codes_is_named_with_its_rows():
    table, _ = rig()
    table[[10, 50], 0], table[90, 0], table[130, 0], table[7, 3] = -999, 65535, 9.9e37, -9999
    assert [(*fault[:3], fault.rows.tolist()) for fault in find_faults(log_of(table))] == [
        ("observation", 0, -999, [9, 10, 49, 50]),
        ("observation", 0, 65535, [89, 90]),
        ("observation", 0, 9.9e37, [129, 130]),
        ("reward", 0, -9999, [7]),
    ]
    log = log_of(table, names=["level", "spare"])
    assert len(without_faults(log)) == N - 9
    assert (
        find_faults(log)[0].describe(log)
        == "-999 in 'level' (4 of 2,000 steps, the first at row 9)"
    )


@pytest.mark.parametrize("code", [-999, 32767])
def test_columns_that_fail_together_do_not_excuse_each_other(code):
    table, rng = rig()
    rows = np.sort(rng.choice(N, 60, replace=False))
    table[rows] = code
    assert len(find_faults(log_of(table))) == 4
    np.testing.assert_array_equal(flagged(table), spoiled(rows, 0))


@pytest.mark.parametrize(
    ("column", "code", "count"),
    [(0, -127, 40), (0, 20, 40), (0, 512.3, 1), (1, 850, 40), (2, -500, 9)],
)
def test_a_code_need_not_be_a_known_one(column, code, count):
    table, rng = rig()
    rows = np.sort(rng.choice(N, count, replace=False))
    table[rows, column] = code
    np.testing.assert_array_equal(flagged(table), spoiled(rows, column))


def test_a_known_code_is_found_within_the_range_of_a_slow_sensor():
    table, _ = rig()
    table[:, 0] = 3000 * np.sin(np.arange(N + 1) / 100)
    table[[150, 800], 0] = -999
    assert flagged(table).tolist() == [149, 150, 799, 800]


def test_a_code_is_found_among_labels_and_in_a_reward_that_never_varies():
    table, rng = rig()
    actions, rewards = rng.integers(3, size=N), np.full(N, -1.0)
    actions[5], rewards[[9, 900]] = -999, -999
    log = Transitions(table[:-1, 0], actions, table[1:, 0], rewards)
    assert np.flatnonzero(~sound_steps(log)).tolist() == [5, 9, 900]


TRUE_READINGS = {
    "a switch": lambda x, rng: 65535.0 * (rng.random(len(x)) < 0.02),
    "full scale either way": lambda x, rng: rng.choice([-32768, 0, 0, 0, 32767], len(x)),
    "a contact force": lambda x, rng: (x > 1.2) * rng.uniform(500, 900, len(x)),
    "a noisy contact force": lambda x, rng: rng.normal(np.where(x > 1.2, 700, 0)),
    "a contact that saturates": lambda x, rng: np.where(x > 1.2, 32767, rng.normal(size=len(x))),
    "a saturating sensor": lambda x, rng: np.clip(np.round(30000 * x), -32768, 32767),
    "a counter": lambda x, rng: np.arange(len(x)) % 1000,
    "an encoder": lambda x, rng: (np.arange(len(x)) * 257) % 65536,
    "heavy tails": lambda x, rng: rng.standard_cauchy(len(x)),
    "spikes": lambda x, rng: rng.normal(size=len(x)) * np.where(rng.random(len(x)) < 0.01, 1e3, 1),
    "an excursion": lambda x, rng: x + 1.5 ** np.maximum(np.arange(len(x)) - 1800.0, 0),
    "a second working point": lambda x, rng: x + 500 * (np.arange(len(x)) > 1900),
    "set-points": lambda x, rng: np.repeat([1, 2, 1, 500, 2], 401)[: len(x)],
}


@pytest.mark.parametrize("kind", TRUE_READINGS)
def test_true_readings_are_kept(kind):
    for seed in range(10):
        table, rng = rig(seed)
        table[:, 1] = TRUE_READINGS[kind](table[:, 0], rng)
        assert not find_faults(log_of(table))


@pytest.mark.parametrize("prize", [-99, -100, 1000, -999, 9999, -1e6, -1e10])
@pytest.mark.parametrize("shaped", [0, 1])
def test_a_reward_that_an_ending_or_the_state_accounts_for_is_kept(prize, shaped):
    table, _ = rig()
    usual, ends = shaped * table[:, 3], np.arange(N + 1) == 700
    table[:, 3] = np.where(ends, prize, usual)
    assert not flagged(table, terminated=ends[:-1]).size
    table[:, 3] = np.where(np.abs(table[:, 0]) > 1.2, prize, usual)
    assert not flagged(table).size


@pytest.mark.parametrize("policy", ["random", "persistent"])
@pytest.mark.parametrize("task", ["MountainCar-v0", "CartPole-v1", "Acrobot-v1", "PuddleWorld-v0"])
def test_clean_logs_are_left_whole(task, policy):
    log = holler.collect(f"holler/{task}", steps=1500, seed=0, policy=policy)
    for part in (log, log[:0], log[:1], log[:25]):
        assert without_faults(part) is part


def test_one_series_shows_its_codes():
    assert coded_readings(np.array([1.5, -9999, np.nan, 2.5])).tolist() == [0, 1, 0, 0]
    assert not coded_readings(np.array([-9000.0, -9999, -11000])).any()
    assert not coded_readings(np.array([np.nan])).any()


def test_a_run_of_codes_is_not_excused_by_the_starts_of_episodes_within_it():
    log = holler.collect("holler/CartPole-v1", steps=N, seed=0)
    rewards = np.where(np.arange(N) // 200 == 3, -999, log.rewards)
    log = Transitions(log.observations, log.actions, log.next_observations, rewards, log.terminated)
    assert np.flatnonzero(~sound_steps(log)).tolist() == list(range(600, 800))


def test_a_setting_that_lasts_a_whole_episode_is_kept():
    table, rng = rig()
    episodes = np.arange(N) // 100
    goals = np.where(episodes == 7, 300, episodes % 3 + 0.01 * rng.random(20)[episodes])
    before, after = np.c_[table[:-1, 0], goals], np.c_[table[1:, 0], goals]
    assert not find_faults(Transitions(before, table[:-1, 2], after))


def test_a_lone_value_below_true_readings_is_kept():
    table, _ = rig()
    table[:, 0] *= 1e-12  # at rest but for rounding, after a start that is far larger
    table[:100, 0], table[500, 0] = np.linspace(2, 1, 100), 1e-8
    assert not flagged(table).size


@pytest.mark.parametrize("share", [0.01, 0.2, 0.47])
def test_the_quick_look_spares_no_column_in_which_the_search_finds_a_code(share, monkeypatch):
    logs = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        table = np.sin(np.arange(301)[:, None] / rng.uniform(5, 30, 4)) + rng.normal(0, 0.05, 4)
        logs.append(log_of(np.where(rng.random((301, 4)) < share, rng.uniform(2, 14, 4), table)))
    found = [sound_steps(log) for log in logs]
    monkeypatch.setattr(
        "holler.data.faults._are_plain", lambda ends, *_: np.zeros(ends.shape[1], bool)
    )
    np.testing.assert_array_equal(found, [sound_steps(log) for log in logs])
    assert not np.all(found)


@pytest.mark.parametrize("is_designed", [True, False])
def test_a_penalty_that_scattered_states_always_bring_is_kept(is_designed):
    log = holler.collect("holler/Maze-v0", steps=3000, seed=0)
    mines = log.rewards == -10
    charged = mines if is_designed else np.random.default_rng(0).permutation(mines)
    log = Transitions(log.observations, log.actions, log.next_observations, -1 - 998 * charged)
    assert sound_steps(log).tolist() == (is_designed | ~charged).tolist()
