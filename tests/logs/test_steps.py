"""Which columns are what, which rows make steps, and how episodes end."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from holler import read_log


@pytest.fixture
def read(tmp_path):
    def read(columns, action=None, **options):
        pd.DataFrame(columns).to_csv(tmp_path / "log.csv", index=False)
        return read_log(tmp_path / "log.csv", action, **options)

    return read


def rig(n=12, /, **columns):
    """A log whose every true step raises x by 0.5."""
    return pd.DataFrame({"x": np.arange(n) / 2, "action": np.arange(n) % 2, **columns})


@pytest.fixture(scope="module")
def cart():
    """Twelve random episodes of Gymnasium's CartPole, which is cut off at 20 steps."""
    env, rng, rows = gym.make("CartPole-v1", max_episode_steps=20), np.random.default_rng(0), []
    for episode in range(12):
        before, over = env.reset(seed=episode)[0], False
        while not over:
            action = rng.integers(2)
            after, reward, fell, cut, _ = env.step(action)
            rows.append([episode, *before.tolist(), action, reward, *after.tolist(), fell, cut])
            before, over = after, fell or cut
    following = [f"next_{name}" for name in STATE]
    names = ["episode", *STATE, "action", "reward", *following, "terminated", "truncated"]
    frame = pd.DataFrame(rows, columns=names)
    frame["terminated"] &= ~frame.truncated
    assert 2 < frame.terminated.sum() < 10
    return frame


STATE = ["x", "v", "angle", "spin"]
NEXT = [f"next_{name}" for name in STATE]


def assert_equals(log, cart):
    assert log.names == tuple(STATE)
    np.testing.assert_allclose(log.observations, cart[STATE], rtol=1e-11)
    np.testing.assert_allclose(log.next_observations, cart[NEXT], rtol=1e-11)
    for field in ("actions", "rewards", "terminated", "truncated"):
        np.testing.assert_array_equal(getattr(log, field), cart[field.removesuffix("s")], field)


def with_closing_rows(cart):
    closing = cart.groupby("episode").tail(1)[["episode", *NEXT]]
    closing.columns = ["episode", *STATE]
    return pd.concat([cart.drop(columns=NEXT), closing]).sort_index(kind="stable")


def test_two_episodes_of_three_rows(read):
    log = read(rig(6, episode=[1, 1, 1, 2, 2, 2]))
    assert log.observations[:, 0].tolist() == [0, 0.5, 1.5, 2]
    assert log.next_observations[:, 0].tolist() == [0.5, 1, 2, 2.5]
    assert log.truncated.tolist() == [False, True, False, True]
    assert log.rewards is None


def test_ids_counters_and_text_are_not_state_and_a_goal_reward_terminates(read):
    rows = []
    for episode, (steps, last_reward) in enumerate([(5, 0), (12, -1), (12, 0), (12, -1)]):
        for step in range(steps):
            reward = last_reward if step == steps - 1 else -1
            rows.append([step % 3, "[0.2,0.8]", episode, "swing", reward, step, step / 7, -step])
        rows.append([None, None, episode, "swing", None, None, steps / 7, -steps])
    names = "action all_action_probabilities episode_id episode_name reward transition_number f0 f1"
    log = read(pd.DataFrame(rows, columns=names.split()))
    assert log.names == ("f0", "f1")
    assert log.episode_lengths.tolist() == [5, 12, 12, 12]
    assert np.unique(log.actions).tolist() == [0, 1, 2]
    assert np.flatnonzero(log.terminated).tolist() == [4, 28]
    assert np.flatnonzero(log.truncated).tolist() == [16, 40]


@pytest.mark.parametrize("torque", [np.sin(np.arange(99)), np.arange(99) * 37 % 256])
def test_an_actuator_is_continuous_and_time_is_not_state(read, torque):
    log = read({"time": np.arange(99) * 0.005, "x": np.arange(99) / 9, "torque": torque}, "torque")
    assert log.names == ("x",)
    np.testing.assert_allclose(log.actions, torque[:-1, None], rtol=1e-11)


@pytest.mark.parametrize(
    ("columns", "action", "expected"),
    [
        ({"u": [-1.0, 1.0, 0.0]}, "u", [-1, 1]),
        ({"u": [True, False, True]}, "u", [1, 0]),
        ({"u": ["on", "off", "on"]}, "u", ["on", "off"]),
        ({"u": ["None", "left", "left"]}, "u", ["None", "left"]),
        ({"u": ["up", "down", "up"], "w": [0, 1, 1]}, ["u", "w"], ["up, 0", "down, 1"]),
        ({"u_0": [0.5, 1, 2], "u_1": [3, 4, 5]}, "u", [[0.5, 3], [1, 4]]),
        ({"u": [0.5, 1, 2], "w": ["a", "b", "a"]}, "u,w", [[0.5, 1, 0], [1, 0, 1]]),
    ],
)
def test_kinds_of_action(read, columns, action, expected):
    assert read({"x": [0.1, 0.2, 0.3], **columns}, action).actions.tolist() == expected


@pytest.mark.parametrize("labels", [["open"] * 11 + ["half"], ["R", "1", "2", "3"] * 6])
def test_labels_that_look_like_something_else(read, labels):
    assert read(rig(2 * len(labels), action=labels * 2)).actions.tolist() == (labels * 2)[:-1]


def test_sensors_with_misleading_names_stay(read):
    rng = np.random.default_rng(0)
    sensors = {name: rng.normal(size=40) for name in ("r", "i", "terminal", "dwell_time", "id")}
    sensors |= {"T": 90 - 70 * 0.9 ** np.arange(40), "n": rng.integers(900, 999, 40)}
    sensors |= {"Return Temp": rng.normal(size=40), "pump": rng.choice(["ON", "off"], 40)}
    sensors = {"valve_time": np.arange(40) % 15 / 10} | sensors
    sensors["motor_steps"] = rng.choice([1, 1, -1], 40).cumsum()
    log = read(rig(40, **sensors, mode="auto", sample_no=range(40), total_reward=1.5))
    assert log.names == ("x", *sensors)
    assert len(log) == 39
    assert log.observations[:, -2].tolist() == (sensors["pump"] == "ON")[:-1].tolist()


def test_words_named_as_state_become_indicators(read):
    log = read(rig(3, gear=["low", "high", "Low"]), state=["gear", "x"])
    assert log.names == ("gear=high", "gear=low", "x")
    assert log.observations.tolist() == [[0, 1, 0], [1, 0, 0.5]]


@pytest.mark.parametrize(
    ("now", "then"),
    [
        ("{}", "next_{}"),
        ("{}", "{}_next"),
        ("{}", "{}'"),
        ("{} (m)", "Next {} (m)"),
        ("{}", "next{}"),
        ("{}_t", "{}_t+1"),
        ("{}(t)", "{}(t+1)"),
        ("{}_t", "{}_tp1"),
        ("prev_{}", "{}"),
        ("{}_before", "{}_after"),
        ("obs_{}", "next_state_{}"),
        ("s_{}", "s'_{}"),
    ],
)
def test_next_state_columns(read, now, then):
    columns = {now.format("x"): [1, 5], now.format("v"): [2, 6], "action": [0, 1]}
    log = read(columns | {then.format("v"): [4, 8], then.format("x"): [3, 7], "q_value": [1, 2]})
    assert log.observations.tolist() == [[1, 2], [5, 6]]
    assert log.next_observations.tolist() == [[3, 4], [7, 8]]


def test_one_twin_among_many_sensors_does_not_drop_the_rest(read):
    log = read(rig(next_x=np.arange(1, 13) / 2, a=np.arange(12) ** 2, b=7.5))
    assert (log.names, len(log)) == (("x", "a", "b"), 11)


def test_whole_steps_in_each_row(read, cart):
    assert_equals(read(cart), cart)


def test_a_shuffled_buffer(read, cart):
    shuffled = cart.drop(columns="episode").sample(frac=1, random_state=0)
    assert_equals(read(shuffled), shuffled)


def test_done_alone_is_a_time_out_at_the_limit(read, cart):
    done = cart.assign(done=cart.terminated | cart.truncated)
    assert_equals(read(done.drop(columns=["episode", "terminated", "truncated"])), cart)
    assert_equals(read(done.drop(columns="terminated")), cart)


@pytest.mark.parametrize("drop", [[], ["episode"]])
def test_closing_rows(read, cart, drop):
    assert_equals(read(with_closing_rows(cart).drop(columns=drop)), cart)


@pytest.mark.parametrize("drop", [[], ["episode"]])
@pytest.mark.parametrize("late", [["action", "reward"], ["reward"]])
def test_rows_written_after_the_step(read, cart, late, drop):
    rows = with_closing_rows(cart)
    late = [*late, "terminated", "truncated"]
    rows[late] = rows.groupby("episode")[late].shift()
    assert_equals(read(rows.drop(columns=drop)), cart)


def test_a_late_action_is_told_from_the_readings(read, cart):
    rows = cart[["episode", *NEXT, "action"]].rename(columns=dict(zip(NEXT, STATE, strict=True)))
    log = read(rows)
    assert ((log.changes[:, 1] > 0) == log.actions).all()


def test_feedback_is_not_mistaken_for_a_late_action(read):
    x = np.random.default_rng(0).normal(size=300).cumsum()
    log = read({"x": x, "action": np.tanh(x / 9)})
    np.testing.assert_allclose(log.actions[:, 0], np.tanh(x / 9)[:-1], rtol=1e-11)


def test_a_lost_first_action_does_not_shift_the_rest(read, cart):
    rows = cart[[*STATE, "action"]].astype(float)
    rows.loc[0, "action"] = np.nan
    with pytest.raises(ValueError, match="line 2, column 'action' has no value"):
        read(rows)


def test_an_ending_without_its_next_state_moves_one_step_back(read):
    log = read(rig(7, reward=[0, 0, 0, 5, 0, 0, 0], done=["no"] * 3 + ["yes"] + ["no"] * 3))
    assert log.rewards.tolist() == [0, 0, 5, 0, 0]
    assert log.terminated.tolist() == [False, False, True, False, False]
    assert log.episode_lengths.tolist() == [3, 2]


def test_next_columns_made_by_shifting(read):
    rows = rig(6, episode=[0, 0, 0, 1, 1, 1], done=[0, 0, 1, 0, 0, 0])
    log = read(rows.assign(x_next=rows.groupby("episode").x.shift(-1)))
    assert log.changes[:, 0].tolist() == [0.5] * 4
    assert log.terminated.tolist() == [False, True, False, False]


SECONDS = np.array([0, 1, 2, 3, 4, 5, 7, 8, 9, 10, 11, 12])
MOMENTS = pd.Timestamp("2024-02-01 23:59:57") + pd.to_timedelta(SECONDS, "s")
HOURS = pd.Timestamp("2024-02-01 21:00") + pd.to_timedelta(SECONDS, "h")
CLOCKS = {
    "seconds": {"Time (s)": SECONDS / 10},
    "jitter": {"t": SECONDS + np.resize([0, 0.1, 0.05], 12)},
    "nanoseconds": {"stamp_ns": SECONDS * 10**6 + 17 * 10**17},
    "unit after a slash": {"t/ms": SECONDS},
    "number sign": {"#": SECONDS},
    "counter": {"step": SECONDS},
    "capital": {"T": SECONDS},
    "iso": {"when": MOMENTS.strftime("%Y-%m-%dT%H:%M:%S.%fZ")},
    "summer time": {"when": (HOURS + pd.Timedelta(days=58)).tz_localize("UTC").tz_convert("CET")},
    "day first": {"when": MOMENTS.strftime("%d/%m/%Y %H:%M:%S")},
    "month first": {"when": MOMENTS.strftime("%m/%d/%Y %I:%M:%S %p")},
    "dots": {"when": HOURS.strftime("%d.%m.%y %H:%M")},
    "month name": {"when": MOMENTS.strftime("%d %b %Y %H:%M:%S")},
    "bare midnight": {"when": HOURS.strftime("%d/%m/%Y %H:%M").str.removesuffix(" 00:00")},
    "time of day": {"when": MOMENTS.strftime("%H:%M:%S,%f")},
    "hours and minutes": {"when": HOURS.strftime("%H:%M")},
    "minutes and seconds": {"when": MOMENTS.strftime("%M:%S.0")},
    "twelve hours": {"when": (MOMENTS + pd.Timedelta(hours=1)).strftime("%I:%M:%S")},
    "as in a file name": {"when": MOMENTS.strftime("%Y-%m-%d_%H-%M-%S")},
    "named zone": {"when": MOMENTS.strftime("%Y-%m-%d %H:%M:%S CET")},
    "milliseconds after a colon": {"when": MOMENTS.strftime("%d/%m/%Y %H:%M:%S:250")},
    "packed time": {"timestamp": MOMENTS.strftime("%Y%m%d%H%M%S")},
    "packed date": {"date": (MOMENTS[0] + pd.to_timedelta(SECONDS - 4, "D")).strftime("%Y%m%d")},
    "another language": {"Laufzeit [s]": SECONDS},
    "duration": {"when": pd.to_timedelta(SECONDS, "s")},
    "two columns": {"date": MOMENTS.strftime("%d.%m.%Y"), "time": MOMENTS.strftime("%H:%M:%S")},
    "restart": {"time": [0, 1, 2, 3, 4, 5, 0.01, 1.01, 2.01, 3.01, 4.01, 5.01]},
    "counter beside time": {"time": np.arange(12) / 3, "step": np.arange(12) % 6},
    "index beside time": {"": np.arange(12), "time": SECONDS},
}


@pytest.mark.parametrize("name", CLOCKS)
def test_a_gap_in_time_ends_an_episode(read, name):
    log = read(rig(**CLOCKS[name]))
    assert log.names == ("x",)
    assert log.episode_lengths.tolist() == [5, 5]
    assert log.changes[:, 0].tolist() == [0.5] * 10
    assert not log.terminated.any()


@pytest.mark.parametrize(
    "time",
    [
        np.arange(300) // 10,
        np.round(np.arange(300) * 1.2),
        np.random.default_rng(0).uniform(0.5, 1.5, 300).cumsum(),
        np.r_[np.arange(200), 200 + 5 * np.arange(100)],
    ],
    ids=["coarse", "rounded", "irregular", "slower later"],
)
def test_an_uneven_clock_has_no_gaps(read, time):
    assert len(read(rig(300, time=time))) == 299


@pytest.mark.parametrize(
    ("columns", "rows"),
    [
        (["run", "step"], np.random.default_rng(0).permutation(12)),
        (["run", "time"], np.random.default_rng(1).permutation(12)),
        (["run", "time"], np.arange(12)[::-1]),
        (["time"], np.arange(12)[::-1]),
        (["run"], np.arange(12).reshape(2, 6).T.ravel()),
        (["tank", "time"], np.arange(12).reshape(2, 6).T.ravel()),
    ],
)
def test_interleaved_and_unsorted_rows(read, columns, rows):
    known = {"run": np.arange(12) // 6, "tank": list("aaaaaabbbbbb"), "step": np.arange(12) % 6}
    known["time"] = known["step"] / 10
    log = read(rig(**{name: known[name] for name in columns}).iloc[rows])
    assert log.episode_lengths.tolist() == [5, 5]
    assert log.changes.tolist() == [[0.5]] * 10


def test_a_clock_that_shows_only_minutes_makes_no_sensor_an_id(read):
    log = read(rig(1800, time=np.repeat(["10:01", "10:02", "10:03"], 600)))
    assert (log.names, len(log)) == (("x",), 1799)


def test_ids_that_come_round_again(read):
    assert read(rig(episode=np.arange(12) // 4 % 2)).episode_lengths.tolist() == [3, 3, 3]


def test_shuffled_rows_that_cannot_be_sorted(read):
    with pytest.raises(ValueError, match="'time' is out of order and repeats"):
        read(rig(90, time=np.arange(90) % 30).sample(frac=1, random_state=0))


@pytest.mark.parametrize(("low", "turn"), [(-np.pi, 2 * np.pi), (0, 360), (-180, 360)])
def test_an_angle_that_wraps_is_not_a_jump(read, low, turn):
    turns = np.arange(200) * 0.031
    angle = turns % 1 * turn + low
    noise = np.random.default_rng(0).uniform(low, low + turn, 200)
    log = read({"angle": angle, "twin": angle, "noise": noise, "action": np.arange(200) % 2})
    assert log.episode_lengths.tolist() == [199]
    assert log.periods.tolist() == [turn, turn, 0]
    np.testing.assert_allclose(log.next_observations[:, 0], angle[1:], rtol=1e-11)
    np.testing.assert_allclose(log.changes[:, 0], 0.031 * turn)


@pytest.mark.parametrize(("low", "turn"), [(0, 256), (0, 4096), (-32768, 65536)])
def test_an_encoder_wraps_at_its_count(read, low, turn):
    step = turn // 41
    counts = np.arange(200) * step % turn + low
    log = read({"dial": counts, "tank": np.arange(200) % 50 * 17, "action": np.arange(200) % 2})
    assert log.periods.tolist() == [turn, 0]
    assert log.changes[:, 0].tolist() == [step] * 199


def test_unmarked_resets_are_found(read, cart):
    log = read(cart[[*STATE, "action"]])
    assert log.episode_lengths.tolist() == (cart.groupby("episode").size() - 1).tolist()


def test_spikes_bounces_and_set_points_are_not_resets(read):
    t = np.arange(400)
    speed = 1 - t % 100 / 50
    spiky = np.sin(t / 30) + 9 * (t == 250)
    columns = {"height": speed.cumsum(), "speed": speed, "a": spiky, "b": -spiky}
    assert len(read(columns | {"target": t // 100, "action": t % 2})) == 399


def test_timers_and_wild_drifts_are_not_resets(read):
    t, rng = np.arange(2000), np.random.default_rng(0)
    columns = {f"drift{i}": rng.standard_t(3, 2000).cumsum() for i in range(3)}
    assert len(read(columns | {"a": t % 50, "b": t % 100, "action": t % 2})) == 1999


def test_a_row_written_twice_is_no_step(read):
    rows = rig(30, time=np.arange(30)).iloc[[*range(9), *range(8, 30)]]
    assert read(rows).changes.tolist() == [[0.5]] * 29


def test_reasons_for_ending(read):
    log = read(rig(6, done=[None, None, "goal", None, None, "Timeout"]))
    assert (log.terminated.tolist(), log.truncated.tolist()) == ([0, 1, 0, 0], [0, 0, 0, 1])


@pytest.mark.parametrize("marks", [[0, 0, 1, 0, 0, 1], [1, 0, 0, 1, 0, 0]])
def test_a_flag_named_as_the_episode(read, marks):
    assert read(rig(6, mark=marks), episode="mark").episode_lengths.tolist() == [2, 2]


def test_a_numbered_twin_is_told_by_its_values(read):
    assert read(rig(x2=np.arange(1, 13) / 2)).names == ("x",)
    assert read(rig(x2=np.arange(12) / 2)).names == ("x", "x2")


def test_account(read, capsys):
    read(rig(time=SECONDS, operator="A", reward=1), verbose=True)
    account = " ".join(capsys.readouterr().out.split())
    for part in ("10 transitions in 2 episodes", "time (1 gap)", "operator: text", "0, 1"):
        assert part in account


def test_actions_are_named(read):
    log = rig(u=np.arange(12) / 7, gear=["low", "high"] * 6)
    assert read(log, ["u", "action"]).action_names == ("u", "action")
    assert read(log, ["gear", "action"]).action_names == ("gear, action",)
    assert read(log, ["gear", "u"]).action_names == ("gear=high", "gear=low", "u")


@pytest.mark.parametrize(
    ("name", "times", "period"),
    [
        ("time", np.arange(50) / 10, 0.1),
        ("Time (ms)", np.arange(50) * 20, 0.02),
        ("t_min", np.arange(50) * 2, 120),
        ("stamp", 1_700_000_000_000 + np.arange(50) * 250, 0.25),
        ("time", np.arange(50) + 100 * (np.arange(50) > 20), 1),
        ("when", pd.date_range("2024-01-01", periods=50, freq="5min"), 300),
        ("time", (45_956 + np.arange(50) / 288).round(10), 300),
        ("time", 45_956 + np.arange(50) / 8, 0.125),
        ("step", np.arange(50), None),
    ],
)
def test_the_period_is_in_seconds(name, times, period):
    log = read_log(pd.DataFrame({name: times, "x": np.sin(np.arange(50) / 5), "action": 1}))
    assert log.period == log[3:9].period == period
