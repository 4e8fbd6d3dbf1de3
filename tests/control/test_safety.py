"""Stuck sensors, strange first readings and great loads, on a heater that SciPy simulates."""

import copy
from functools import cache

import numpy as np
import pytest
from rigs import Heater, Lag, heater_table, step_test, table

import holler

GRAIN = 0.5


def rounded(seen):
    return {name: GRAIN * round(value / GRAIN) for name, value in seen.items()}


@cache
def made(is_rounded, limit):
    table = heater_table(n=900)
    if is_rounded:
        table[["PV", "T2"]] = GRAIN * (table[["PV", "T2"]] / GRAIN).round()
    log = holler.read_log(table, action="OP")
    return holler.Controller(log, {"PV": 50}, {"OP": (0, 100)}, {"T2": (None, limit)})


class Loop:
    """At rest at PV = 50 and T2 = 60, under OP = 50."""

    def __init__(self, is_rounded=False, limit=90, **changes):
        self.controller, self.plant = copy.deepcopy(made(is_rounded, limit)), Heater(**changes)
        self.true, self.moves = [self.plant(50.0) for _ in range(400)][-1:], []
        self.sense = rounded if is_rounded else dict

    def run(self, steps, load=0.0, applied=None, **stuck):
        for each in np.broadcast_to(load, steps):
            seen = self.sense(self.true[-1]) | {name: read() for name, read in stuck.items()}
            self.moves.append(self.controller.step(seen, applied)["OP"])
            self.true.append(self.plant((applied or {}).get("OP", self.moves[-1]) + each))

    def readings(self, name):
        return np.array([seen[name] for seen in self.true])


@pytest.mark.parametrize(
    ("is_rounded", "value", "noise", "target"),
    [
        (False, 49.9, 0, 50),
        (False, 50, 0, 55),
        (False, 46, 0, 50),
        (False, 50, 0.05, 46),
        (True, 49.5, 0, 50),
    ],
)
def test_a_stuck_reading_coasts_and_raises_and_then_control_resumes(
    is_rounded, value, noise, target
):
    loop, rng = Loop(is_rounded), np.random.default_rng(0)
    loop.run(100)
    loop.controller.targets["PV"] = target
    with pytest.raises(ValueError, match=r"'PV' stays at .* check its sensor"):
        loop.run(1500, PV=lambda: value + noise * rng.normal())
    meant = 50 + target - value  # where the plant is, if the first stuck reading was true
    assert loop.moves[-1] == pytest.approx((meant - 20) / 0.6, abs=3)
    assert np.abs(loop.readings("PV") - 50).max() < abs(meant - 50) + 6  # a tenth of the log
    loop.run(200)
    assert loop.readings("PV")[-30:].mean() == pytest.approx(target, abs=0.3)


def test_a_stuck_reading_with_only_a_limit_raises_too():
    loop = Loop()
    loop.run(50)
    loop.controller.targets["PV"] = 56
    with pytest.raises(ValueError, match="'T2' stays at 60"):
        loop.run(150, T2=lambda: 60)


@pytest.mark.parametrize("limit", [90, 62])
@pytest.mark.parametrize("is_rounded", [False, True])
def test_a_sound_reading_may_stand_still(is_rounded, limit):
    """At rest, at a limit, under sudden and growing loads, in manual, and against a bound."""
    loop = Loop(is_rounded, limit, noise=0)
    for target in (50, 55.2):
        loop.controller.targets["PV"] = target
        for load in (0, 15, np.linspace(15, -15, 600), -70, 0):
            loop.run(600, load)
    loop.run(1500, applied={"OP": 45})
    assert np.ptp(loop.readings("PV")[-200:]) < 1e-9


@pytest.mark.parametrize("gain", [0.7, 1, 1.25])
def test_a_sound_reading_may_stand_where_a_load_and_an_action_at_its_bound_leave_it(gain):
    def tank(gain):
        return Lag(0.05 * gain, [[1, 0], 3], 2)

    def read(level):
        return GRAIN * round(level / GRAIN)

    logged, rng = tank(1), np.random.default_rng(0)
    flows = np.repeat([20.0, -20, -30, 30, 10, -10, -20, 20] * 4, 30)
    log = holler.read_log(table(lambda u: read(logged(u) + 0.1 * rng.normal()), flows), action="OP")
    controller = holler.Controller(log, {"PV": 10}, {"OP": (-40, 40)}, rates={"OP": 2})
    plant, level, run = tank(gain), 0.0, []
    for load in [0] * 200 + [-40] * 400:
        level = plant((move := controller.step({"PV": read(level)})["OP"]) + load)
        run.append((move, read(level)))
    assert run[-300:] == [run[-1]] * 300 and move == 40 and level < 0


@pytest.mark.parametrize(("steps", "drop"), [(0, 10), (0, 25), (12, 0), (20, 0), (20, 10)])
def test_a_reading_that_sticks_with_the_action_at_its_bound_raises(steps, drop):
    loop = Loop()
    loop.run(100)
    loop.controller.targets["PV"] = 70
    loop.run(steps)
    value = loop.true[-1]["PV"] - drop
    with pytest.raises(ValueError, match="'PV' stays at"):
        loop.run(300, PV=lambda: value)
    assert max(loop.moves) == pytest.approx(100)


@pytest.mark.parametrize("name", ["PV", "room"])
def test_a_strange_first_reading_is_not_believed_when_no_move_is_known(name):
    loop = Loop()
    loop.run(2, **{name: lambda: 1.0})
    loop.run(60)
    assert np.abs(np.subtract(loop.moves[:2], 50)).max() < 5
    assert np.abs(loop.readings("PV") - 50).max() < 0.5


def test_a_cold_start_is_believed_at_its_third_reading():
    log = holler.read_log(heater_table(closed=True)[300:], action="OP")
    controller, plant = holler.Controller(log, {"PV": 50}, {"OP": (0, 100)}), Heater()
    run, seen = [], plant(0.0)
    for _ in range(250):
        seen = plant(move := controller.step(seen)["OP"])
        run.append((move, seen["PV"]))
    moves, readings = np.transpose(run)
    assert moves[0] == moves[1] < 70 < moves[2]
    assert readings.max() < 52 and readings[-1] == pytest.approx(50, abs=0.2)


def test_an_action_may_start_where_it_does_nothing():
    """A pump that gives no flow below 30, of which the log knows nothing."""
    log = step_test(Lag(1, [8], 2), n=400, hold=40)
    log = holler.Transitions(log.observations + 50, log.actions + 80, log.next_observations + 50)
    controller = holler.Controller(log, {"x0": 50}, {"u0": (0, 120)}, rates={"u0": 0.5})
    path, flow = Lag(1, [8], 2), 0.0
    controller.step([flow], applied=[0])
    for _ in range(300):
        flow = path(max(0, controller.step([flow])[0] - 30))
    assert flow == pytest.approx(50, abs=0.1)


def test_a_limit_bears_the_load_that_the_verdict_says_and_a_greater_one_the_second_time():
    loop = Loop(limit=62, noise=0)
    loop.controller.targets["PV"] = 55
    action, borne = loop.controller.verdict.load_tolerance["T2"]
    peaks = []
    for load in (0.8 * borne, 1.5 * borne, 15, 15):
        loop.run(200)
        loop.run(60, load)
        peaks.append(loop.readings("T2")[-60:].max() - 62)
    assert action == "OP" and peaks[0] < 0 < peaks[1] and peaks[2] > 1 and peaks[3] < 0.15
