"""Ordinary rigs, on which no guess about the log may misfire."""

import numpy as np
import pandas as pd
import pytest

from holler import collect, read_log
from holler.metric import relevance

ROWS = 2000
TICKS = np.arange(ROWS)


def heater(thermostat=False, noise=0.0):
    """Water warmed by an element, as a logger rounds it."""
    rng, water, element, on, rows = np.random.default_rng(0), 20.0, 20.0, 0, []
    for second in range(ROWS):
        seen = np.array([water, element]) + noise * rng.normal(size=2)
        on = int(seen[0] < 39 or (on and seen[0] <= 41)) if thermostat else rng.integers(2)
        rows.append((second, *seen.round(1 if noise else 3), on))
        flow = element - water
        water, element = water + 0.05 * flow - 0.02 * (water - 20), element + 3 * on - 0.1 * flow
    return pd.DataFrame(rows, columns=["time", "water", "element", "action"])


def kept(rig):
    log = read_log(rig)
    return [log.names[column] for column in relevance(log).kept]


@pytest.mark.parametrize("lag", [0, 1])
def test_sensors_that_jump_with_the_action_are_no_resets(lag):
    rig, noise = heater(thermostat=True), np.random.default_rng(1).normal(0, 0.01, (2, ROWS))
    on = rig.action.shift(lag, fill_value=0)
    assert len(read_log(rig.assign(amps=8 * on + noise[0], kw=2 * on + noise[1]))) == ROWS - 1


def test_step_tests_that_reset_as_the_action_changes_are_still_cut():
    power = np.repeat(np.random.default_rng(0).uniform(1, 2, 20), 100)
    rise = 1 - 0.97 ** (TICKS % 100)
    log = read_log(pd.DataFrame({"a": power * rise, "b": power * rise**2, "action": power}))
    assert log.episode_lengths.tolist() == [99] * 20


@pytest.mark.parametrize("task", ["MountainCar-v0", "MountainCar4D-v0", "Pendulum-v1"])
@pytest.mark.parametrize("policy", ["random", "persistent"])
def test_resets_that_land_near_the_last_state_are_found(task, policy):
    log = collect(f"holler/{task}", steps=4000, seed=0, policy=policy)
    rig = pd.DataFrame(log.observations).add_prefix("sensor").assign(action=log.actions)
    assert read_log(rig).episode_lengths.tolist() == (log.episode_lengths - 1).tolist()


def test_sensors_that_update_less_often_than_the_log_are_no_resets():
    rig = heater(thermostat=True)
    rig[["water", "element"]] = rig[["water", "element"]].to_numpy()[TICKS // 4 * 4]
    assert len(read_log(rig)) == ROWS - 1


def test_a_kick_that_changes_two_speeds_is_no_reset():
    rng = np.random.default_rng(0)
    kicks = rng.normal(size=(ROWS, 2)) * np.where(TICKS % 170 == 99, 1, 0.01)[:, None]
    speeds = pd.DataFrame(kicks, columns=["u", "w"]).ewm(alpha=0.02, adjust=False).mean()
    rig = speeds.join(speeds.cumsum().add_suffix("_travel")).assign(action=TICKS % 2)
    assert len(read_log(rig)) == ROWS - 1


@pytest.mark.parametrize(
    "control",
    [lambda x, change: -0.05 * x - 0.5 * change, lambda x, change: -0.3 * np.sign(change + x / 50)],
    ids=["derivative", "bang-bang"],
)
def test_control_by_the_last_change_is_no_late_action(control):
    rng, x, speed, rows = np.random.default_rng(0), 0.0, 0.0, []
    for _ in range(ROWS):
        rows.append((x, push := control(x, speed)))
        speed += 0.3 * push + 0.1 * rng.normal() - 0.02 * x
        x += speed
    rig = pd.DataFrame(rows, columns=["x", "action"])
    np.testing.assert_array_equal(read_log(rig).actions[:, 0], rig.action[:-1])


@pytest.mark.parametrize("name", ["Run", "Trip", "End"])
def test_a_switch_on_the_panel_is_a_sensor(name):
    log = read_log(heater().assign(**{name: TICKS // 50 % 2}))
    assert (len(log), log.names[-1]) == (ROWS - 1, name)


@pytest.mark.parametrize("name", ["counter", "seconds", "clock"])
def test_a_counter_that_rolls_over_beside_the_time_cuts_nothing(name):
    rig = heater()
    rig.insert(0, name, TICKS % 60)
    assert len(read_log(rig)) == ROWS - 1


def test_a_zero_on_a_closing_row_is_no_goal():
    last = np.isin(TICKS, [300, 800, 1100, ROWS - 1])
    rig = heater().assign(run=last.cumsum() - last, reward=np.where(last, 0, -1))
    log = read_log(rig.assign(action=rig.action.mask(last)))
    assert not log.terminated.any()
    assert (log.rewards == -1).all()


@pytest.mark.parametrize("scores", [[3, 5, 4, 6], [0, 1, 0, 1]])
def test_a_final_score_at_the_time_limit_is_kept_and_ends_nothing(scores):
    rig = heater().assign(run=TICKS // 500, reward=0)
    rig.loc[499::500, "reward"] = scores
    log = read_log(rig)
    assert log.episode_returns.tolist() == scores
    assert not log.terminated.any()


def test_a_noisy_sensor_under_a_thermostat_is_kept():
    assert kept(heater(thermostat=True, noise=0.1)) == ["water", "element"]


def test_the_actuators_own_sensor_shelters_no_junk():
    rig, noise = heater(), np.random.default_rng(1).normal(0, 0.05, (2, ROWS))
    rig = rig.assign(amps=8 * rig.action + noise[0], humidity=noise[1].cumsum().round(1))
    assert kept(rig) == ["water", "element", "amps"]


def test_a_rounded_sinusoid_is_dropped_beside_noisy_sensors():
    assert kept(heater(noise=0.1).assign(hum=np.sin(TICKS / 7.3).round(3))) == ["water", "element"]


@pytest.mark.parametrize("delay", [2, 12])
def test_a_fast_response_after_a_dead_time_is_no_reset(delay):
    rng = np.random.default_rng(0)
    opening = np.repeat(rng.uniform(0, 100, 14), 50)
    flow = np.r_[np.zeros(delay + 1), opening[: -delay - 1] / 2] + rng.normal(0, 0.1, 700)
    log = read_log(pd.DataFrame({"PV": flow, "OP": opening}), "OP")
    assert log.episode_lengths.tolist() == [699]
