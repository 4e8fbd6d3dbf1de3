"""Signals at their own rates on one clock, process logs, and the options that override guesses."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from holler import Holler, Transitions, read_log


def records(**times):
    """A long form in which each value is the time of its record, so that its age shows."""
    parts = [pd.DataFrame({"tag": tag, "time": t, "value": t}) for tag, t in times.items()]
    return pd.concat(parts, ignore_index=True).sort_values("time", kind="stable")


def wide(long):
    return long.pivot(columns="tag", values="value").assign(time=long.time)


@pytest.mark.parametrize("shape", [wide, lambda long: long])
@pytest.mark.parametrize("period", [None, 0.5, 0.37])
@pytest.mark.parametrize("seed", range(4))
def test_each_value_is_the_latest_record(shape, period, seed):
    rng = np.random.default_rng(seed)
    fast, slow = np.arange(400) / 10, np.arange(0, 40, 0.73)
    moves = np.r_[0, np.sort(rng.uniform(0, 40, 15))]
    log = read_log(
        shape(records(fast=fast, slow=slow, u=moves)), "u", ["fast", "slow"], period=period
    )
    ticks = np.arange(0, 39.9001, period or 0.1)
    assert (len(log), log.period) == (len(ticks) - 1, period or 0.1)
    found = np.column_stack([log.observations, log.actions]).T
    for times, values in zip((fast, slow, moves), found, strict=True):
        assert values.tolist() == [times[times <= tick + 1e-9].max() for tick in ticks[:-1]]


@pytest.mark.parametrize("lost", ["fast", "slow", "u", "fast slow u"])
@pytest.mark.parametrize("period", [None, 0.5])
def test_nothing_is_held_across_a_gap(lost, period):
    times = {"fast": np.arange(600) / 10, "slow": np.arange(60.0), "u": np.arange(120) / 2}
    times |= {name: times[name][abs(times[name] - 29.95) > 10] for name in lost.split()}
    log = read_log(records(**times), "u", period=period)
    assert len(log.episode_lengths) == 2
    assert len(log) == 2 * (round(20 / (period or 0.1)) - 1)
    assert np.ptp(np.column_stack([log.observations, log.actions]), axis=1).max() < 1


def test_an_actuator_is_not_held_while_the_logger_is_off():
    fast = np.r_[0:100, 500:600] / 10
    log = read_log(records(fast=fast, u=np.array([0.0, 3.05, 55])), "u")
    assert log.episode_lengths.tolist() == [99, 49]


@pytest.mark.parametrize(("good", "bad"), [("Good", "Bad"), (192, 0), (0, 24), (True, False)])
def test_a_record_of_bad_quality_cuts_the_episode(good, bad, capsys):
    long = records(x=np.arange(50.0), u=np.arange(50.0))
    spoiled = (long.tag == "x") & (long.time == 20)
    log = read_log(long.assign(quality=np.where(spoiled, bad, good)), "u", verbose=True)
    assert log.episode_lengths.tolist() == [19, 28]
    account = capsys.readouterr().out
    assert "records of bad quality: 1" in account and "a tick every 1 s" in account


def test_the_long_form_names_its_tags_and_its_lines(tmp_path):
    long = records(x=np.arange(50.0), u=np.arange(50.0))
    with pytest.raises(ValueError, match="no action column 'tag'; the columns are x, u"):
        read_log(long, "tag")
    assert read_log(long, "tag", state="value").names == ("value",)
    long.astype(str).replace({"value": {"7.0": "I/O Timeout"}}).to_csv(
        tmp_path / "log", index=False
    )
    with pytest.raises(ValueError, match="line 16, column 'x' holds 'I/O Timeout'; line 17, col"):
        read_log(tmp_path / "log", "u")


def test_a_garbled_record_makes_no_sensor(capsys):
    long = records(x=np.arange(50.0), u=np.arange(50.0), xx=np.array([3.0]))
    log = read_log(long.assign(time=long.time.drop(49)), "u", verbose=True)
    assert (log.names, len(log)) == (("x",), 48)
    assert "rows left out, since they have no time: 1" in capsys.readouterr().out


def test_runs_of_a_long_form_stay_apart():
    run = records(x=np.arange(30.0), u=np.arange(30.0))
    for runs in (pd.concat([run, run]), [run, run], pd.concat([run.assign(batch=i) for i in "ab"])):
        assert read_log(runs, "u").episode_lengths.tolist() == [29, 29]


def test_a_longer_period_adds_up_rewards_and_keeps_endings():
    run = pd.DataFrame({"time (ms)": np.arange(21) * 100, "x": np.arange(21.0) + 0.5, "action": 1})
    run = run.assign(reward=1.0, terminated=np.arange(21) == 19)
    log = read_log(pd.concat([run.assign(episode=i) for i in range(2)]), period=0.5)
    assert log.observations[:, 0].tolist() == [0.5, 5.5, 10.5, 15.5] * 2
    assert log.rewards.tolist() == [5] * 8
    assert log.terminated.tolist() == [False, False, False, True] * 2
    with pytest.raises(ValueError, match="period cannot be changed"):
        read_log(run.assign(next_x=run.x + 1), period=0.5)
    with pytest.raises(ValueError, match="past the limit"):
        read_log(run, period=1e-9)


def test_a_slow_sensors_repeats_are_no_readings(capsys):
    u = np.random.default_rng(0).uniform(-1, 1, 600)
    rig = pd.DataFrame({"x": lfilter([0, 0.2], [1, -0.8], u), "action": u})
    rig["temp"] = np.repeat(lfilter([0, 0.2], [1, -0.98], u)[::10], 10)
    log = read_log(rig, verbose=True)
    assert "temp is fresh only every 10 rows" in capsys.readouterr().out
    assert Holler().fit(log).held_out_errors_["learned"] < 0.1


@pytest.mark.parametrize("noise", [0, 0.002, 0.05])
@pytest.mark.parametrize("extras", [[], ["error"], ["error", "P", "flow"]])
@pytest.mark.parametrize("step", [1, 7.5])
def test_a_set_point_step_cuts_nothing(noise, extras, step):
    rng = np.random.default_rng(0)
    target = 50 + step * np.repeat([0, 1, 2, 1, 3, 0, 2, 3], 150)
    level, total, rows = 50.0, 25.0, []
    for sp in target:
        pv = level + noise * rng.normal()
        total += 0.02 * (sp - pv)
        op = total + 0.8 * (sp - pv)
        rows.append((pv, sp, op, sp - pv, 0.8 * (sp - pv), 3 * op**0.5 + noise * rng.normal()))
        level += (2 * op - level) / 40
    loop = pd.DataFrame(rows, columns=["TIC1.PV", "TIC1.SP", "TIC1.OP", "error", "P", "flow"])
    loop = loop[[*loop.columns[:3], *extras]].set_axis(
        pd.date_range("2024", periods=1200, freq="5s")
    )
    log = read_log(loop, "OP")
    assert (log.episode_lengths.tolist(), log.period) == ([1199], 5)
    assert log.names[:2] == ("TIC1.PV", "TIC1.SP")
    np.testing.assert_array_equal(log.actions[:, 0], loop["TIC1.OP"][:-1])


N = np.arange(120)
BASE = {"time": N / 10, "x": np.sin(N / 9), "action": N % 3}


@pytest.mark.parametrize(
    ("guess", "columns", "look", "guessed", "plain"),
    [
        ("angles", {"x": N * 10.5 % 360}, lambda log: log.periods[0], 360, 0),
        ("gaps", {"time": N + 9 * (N > 50)}, len, 118, 119),
        ("resets", {"x": (N % 40) ** 1.5 + 0.5}, len, 117, 119),
        ("next", {"next_x": np.sin((N + 1) / 9)}, len, 120, 119),
        ("padding", {"is_pad": N >= 100}, len, 99, 119),
        ("order", {"time": np.r_[0:50, 51, 50, 52:120]}, lambda log: len(log) == 119, True, False),
        ("rates", {"y": np.where(N % 4, np.nan, N / 7)}, lambda log: len(log.names), 2, 1),
        ("codes", {"x": np.where(N == 119, -999, N / 9), "y": np.cos(N / 7)}, len, 118, 119),
        ("episode", {"run": N // 60}, len, 118, 119),
        ("flags", {"done": N == 60}, len, 118, 119),
        ("reward", {"reward": np.cos(N)}, lambda log: log.rewards is None, False, True),
        ("time", {"time": N / 10 % 6}, len, 118, 119),
        ("blanks", {"reward": np.where(N < 9, 1, np.nan)}, len, 119, 8),
        ("endings", {"done": N % 40 == 39}, lambda log: log.terminated.sum(), 0, 3),
    ],
)
def test_each_guess_can_be_turned_off(guess, columns, look, guessed, plain):
    rig = pd.DataFrame(BASE | columns)
    assert look(read_log(rig, skip_bad_rows=True)) == guessed
    assert look(read_log(rig, skip_bad_rows=True, no_guess=guess)) == plain


def test_options_say_what_names_do_not():
    rig = pd.DataFrame(BASE | {"later": np.cos(N), "won": N == 30, "halt": N == 60})
    log = read_log(rig, state="x", next_state="later", terminated="won", truncated="halt")
    assert log.next_observations[:, 0].tolist() == rig.later.tolist()
    assert (log.terminated.argmax(), log.truncated.argmax()) == (30, 60)
    assert read_log(rig, discrete=False).actions.shape == (119, 1)
    assert read_log(rig.assign(action=N), discrete=True).actions.tolist() == list(range(119))
    assert read_log(rig, late_action=True).actions[:3].tolist() == [1, 2, 0]
    with pytest.raises(ValueError, match="no_guess takes angles"):
        read_log(rig, no_guess="weather")


@pytest.mark.parametrize(
    ("times", "form", "guessed", "period"),
    [
        (N * 20, "ms", 20, 0.02),
        ([f"{i // 60}:{i % 60:02}" for i in N], "%M:%S", 60, 1),
        ([f"{i // 60:02}h{i % 60:02}" for i in N], "%Hh%M", None, 60),
    ],
)
def test_the_form_of_the_time_can_be_given(times, form, guessed, period):
    rig = pd.DataFrame(BASE | {"time": times})
    assert read_log(rig).period == guessed
    assert read_log(rig, time="time", time_format=form).period == period
    assert len(read_log(rig, time="time", time_format=form, period=2 * period)) == 59
    with pytest.raises(ValueError, match="'time' does not fit '%Y-%m'"):
        read_log(rig, time="time", time_format="%Y-%m")


def test_a_log_shows_itself():
    states = np.arange(14.0).reshape(7, 2) ** 2
    steps = (states[:-1], list("abcabc"), states[1:], -np.ones(6), np.arange(6) == 2)
    log = Transitions(*steps, names=["x", "$v$"], period=0.5)
    assert repr(log) == "<Transitions steps=6 episodes=2 columns=2 actions=discrete period=0.5s>"
    assert log.to_frame().iloc[4].tolist() == [1, 0.5, 64, 81, "b", 100, 121, -1, False, False]
    x, _, action, reward = strips = log.plot().axes
    assert [axes.get_ylabel() for axes in strips] == ["x", r"\$v\$", "action", "reward"]
    np.testing.assert_array_equal(x.lines[0].get_ydata()[:6], [0, 4, 16, 16, np.nan, 36])
    assert [label.get_text() for label in action.get_yticklabels()] == list("abc")
    assert reward.collections[0].get_segments()[0][0, 0] == 1.5


def test_a_long_logs_picture_keeps_a_spike():
    values = np.where(np.arange(50_001) == 12_345, 9.0, 0.0)
    axes = Transitions(values[:-1], np.zeros(50_000), values[1:]).plot().axes[0]
    assert axes.get_ylim()[1] >= 9


def test_files_at_different_rates_need_a_period():
    rng = np.random.default_rng(0)
    fast, jittery, slow = (
        pd.DataFrame({"time": times, "y": np.sin(times / 50), "u": rng.random(101)})
        for times in (np.arange(101), np.arange(101) + rng.random(101) / 5, 5 * np.arange(101))
    )
    assert read_log([fast, jittery], "u").period == pytest.approx(1, 0.01)
    with pytest.raises(ValueError, match=r"every 1 s from .* every 5 s from .* period to 5"):
        read_log([fast, slow], "u")
    assert read_log([fast, slow], "u", period=5).episode_lengths.tolist() == [20, 100]


def test_a_file_for_each_tag_reads_as_one_file_of_all():
    long = records(y=np.arange(100.0), z=np.arange(0, 100.0, 2), u=np.array([0, 31.0, 64]))
    whole, apart = read_log(long, "u"), read_log([part for _, part in long.groupby("tag")], "u")
    assert len(apart) == 99
    pd.testing.assert_frame_equal(apart.to_frame(), whole.to_frame())
