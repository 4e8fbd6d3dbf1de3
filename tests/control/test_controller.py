"""holler.Controller in closed loops with plants that SciPy simulates."""

import copy

import numpy as np
import pandas as pd
import pytest
from rigs import Heater, Lag, heater_log, heater_table, stairs, step_test

import holler

BOUNDS = {"OP": (0, 100)}


@pytest.fixture(scope="module")
def made():
    return holler.Controller(heater_log(closed=True), {"PV": 50}, BOUNDS)


@pytest.fixture
def controller(made):
    return copy.deepcopy(made)


def loop(controller, plant, n, load=0.0, room=20.0, seen=None):
    """The readings and moves of n steps, as a table."""
    rows, seen = [], seen or plant(0.0)
    for _ in range(n):
        move = controller.step(seen)["OP"]
        rows.append(seen | {"OP": move})
        seen = plant(move + load, room)
    return pd.DataFrame(rows)


def resting(heat=50.0, **changes):
    plant = Heater(**changes)
    return plant, [plant(heat) for _ in range(500)][-1]


def test_it_follows_changing_targets_with_no_offset_under_a_load(controller):
    plant, seen = resting()
    for target, load in [(50, 12), (60, -10), (35, 5)]:
        controller.targets["PV"] = target
        run = loop(controller, plant, 250, load, seen=seen)
        assert run["PV"][-80:].mean() == pytest.approx(target, abs=0.05)
        assert run["OP"].between(0, 100).all()
        seen = plant(run["OP"].iloc[-1] + load)


def test_the_verdict_holds_on_the_true_plant(controller):
    verdict = controller.verdict
    size = np.ptp(verdict.covered["PV"]) / 4 * np.sign(50 - heater_table(closed=True)["PV"].mean())
    plant, seen = resting((30 - size) / 0.6, noise=0)
    errors = (loop(controller, plant, 300, seen=seen)["PV"] - 50) / size
    settled = np.flatnonzero(errors.abs() > 0.05)[-1]
    assert settled == pytest.approx(verdict.settling_time["PV"], rel=0.3)
    assert errors.max() == pytest.approx(verdict.overshoot["PV"], abs=0.05)
    assert verdict.fit["PV"] > 0.98 and "Settling time" in str(verdict)
    strong, late = 0.95 * verdict.gain_tolerance[1], int(verdict.delay_tolerance[1] - 0.5)
    assert strong > 1.4 and late >= 5
    for changes in ({"gain": 0.6 * strong}, {"delay": late}):
        controller.reset()
        plant, seen = resting(40, noise=0, **changes)
        assert np.ptp(loop(controller, plant, 1500, seen=seen)["PV"][-200:]) < 0.05


def test_limits_and_rates_hold_and_limits_come_first():
    limits, rates = {"T2": (None, 62), "PV": (None, 57)}, {"OP": 3}
    controller = holler.Controller(heater_log(), {"PV": 48}, BOUNDS, limits, rates)
    plant = Heater()
    run = loop(controller, plant, 400)
    assert run["PV"][-50:].mean() == pytest.approx(48, abs=0.1)
    assert 61 < run["T2"].max() < 62.15 and run["OP"].diff().abs().max() <= 3
    controller.targets["PV"] = 60
    assert "hold PV at about 51" in controller.verdict.notes[0]
    assert loop(controller, plant, 300, seen=plant(run["OP"].iloc[-1]))["T2"].max() < 62.15


def test_a_measured_disturbance_is_met_before_it_shows(controller):
    errors = []
    for hide in (False, True):
        controller.reset()
        (plant, seen), worst = resting(noise=0), 0
        for _ in range(150):
            seen = plant(controller.step(seen | {"room": 20} if hide else seen)["OP"], 24)
            worst = max(worst, abs(seen["PV"] - 50))
        errors.append(worst)
    assert errors[0] < 0.4 * errors[1]


def test_the_start_and_the_return_from_manual_are_bumpless(controller):
    plant, seen = resting(noise=0)
    assert controller.step(seen)["OP"] == pytest.approx(50, abs=2)
    controller.reset()
    assert controller.step(seen, applied={"OP": 31})["OP"] == pytest.approx(31, abs=0.01)
    controller.targets["PV"] = 38
    for _ in range(400):
        move = controller.step(plant(30), applied={"OP": 30})
    assert move["OP"] == pytest.approx(30, abs=0.3)
    with pytest.raises(ValueError, match="applied"):
        controller.step(seen, applied={"OP": -999})


@pytest.mark.parametrize("fault", [np.nan, np.inf, None, "Bad", -999, 9.9e37, 0.0, "missing"])
@pytest.mark.parametrize("name", ["PV", "room"])
def test_a_faulty_reading_is_bridged_and_then_raises(controller, name, fault):
    plant, seen = resting(noise=0)
    usual = loop(controller, plant, 60, seen=seen)["OP"].iloc[-1]
    bad = {k: v for k, v in (seen | {name: fault}).items() if v != "missing"}
    for _ in range(5):
        assert controller.step(bad)["OP"] == pytest.approx(usual, abs=0.5)
    with pytest.raises(ValueError, match=f"'{name}'"):
        controller.step(bad)
    assert controller.step(seen)["OP"] == pytest.approx(usual, abs=0.5)


def test_a_disturbance_may_step_somewhat_past_its_log(controller):
    plant, seen = resting(noise=0)
    loop(controller, plant, 50, room=14, seen=seen)
    assert loop(controller, plant, 200, room=29, seen=plant(60, 14))["PV"].iloc[
        -1
    ] == pytest.approx(50, abs=0.1)


def test_whatever_is_read_the_moves_keep_to_bounds_and_rates():
    controller = holler.Controller(heater_log(), {"PV": 50}, {"OP": (10, 80)}, rates={"OP": 0.7})
    rng, moves = np.random.default_rng(0), []
    for _ in range(2000):
        try:
            moves.append(
                controller.step(rng.normal(50, 30, 3) * rng.choice([1, 1, 1, 1e9, np.nan]))
            )
        except ValueError:
            continue
    assert len(moves) > 100 and np.min(moves) >= 10 and np.max(moves) <= 80
    assert np.abs(np.diff(moves, axis=0)).max() <= 0.7


def test_step_needs_only_what_is_used(controller):
    assert controller.readings == ("PV", "T2", "room")
    moves = []
    for readings in ({"pv": 45, "room": 21}, [45, np.nan, 21], [45, 50, 21, np.nan, np.nan]):
        controller.reset()
        moves.append(controller.step(readings))
    assert moves[0]["OP"] == moves[1][0] == moves[2][0]
    with pytest.raises(ValueError, match="PV, T2, room"):
        controller.step([45])


def test_one_sensor_never_stands_in_for_another():
    table = heater_table().rename(columns={"PV": "T (bath)", "T2": "T (element)"})
    controller = holler.Controller(holler.read_log(table, action="OP"), {"T (bath)": 50})
    with pytest.raises(ValueError, match="missing"):
        controller.step({"T (element)": 60, "room": 20})


def test_two_coupled_targets():
    def plant():
        paths = [Lag(1.3, [17], 2), Lag(-0.9, [21], 5), Lag(0.7, [11], 7), Lag(-1.4, [14], 3)]
        return lambda a, b: np.array([paths[0](a) + paths[1](b), paths[2](a) + paths[3](b)])

    rng, step = np.random.default_rng(0), plant()
    actions = np.column_stack([stairs(rng, 1000, hold, -20, 20) for hold in (70, 95)])
    seen = np.array([[0, 0], *(step(*row) for row in actions)]) + rng.normal(0, 0.05, (1001, 2))
    log = holler.Transitions(
        seen[:-1], actions, seen[1:], names=["x", "y"], action_names=["a", "b"]
    )
    controller, step, y = holler.Controller(log, {"y": -2, "x": 3}), plant(), np.zeros(2)
    for _ in range(300):
        y = step(*np.add(controller.step(y), [2, -1]))
    assert y == pytest.approx([3, -2], abs=0.02)
    with pytest.raises(holler.InsufficientData, match="at once"):
        controller.targets.update(x=25, y=-25)
    assert dict(controller.targets) == {"x": 3, "y": -2}


def test_a_bent_plant_is_as_quick_at_each_end():
    def valve(u):
        return 20 * np.expm1(u / 25)

    controller = holler.Controller(step_test(Lag(1, [15, 4], 3), before=valve), {"PV": 0})
    path, y = Lag(1, [15, 4], 3), 0.0
    for target in (-11, -9, 45, 50):
        controller.targets["PV"] = target
        run = [y := path(valve(controller.step([y])[0])) for _ in range(120)]
        assert np.abs(np.subtract(run[70:], target)).max() < 0.15


@pytest.mark.parametrize(
    ("plant", "noise", "steps"),
    [((1, [6, 300], 2, [150, 1]), 0.1, 20), ((1, [1.5], 1), 0.6, 8)],
    ids=["a slow tail", "quick and noisy"],
)
def test_a_quick_plant_gets_a_quick_loop(plant, noise, steps):
    controller = holler.Controller(step_test(Lag(*plant), noise=noise), {"PV": 8})
    path, y = Lag(*plant), 0.0
    run = [y := path(controller.step([y])[0]) for _ in range(100)]
    assert np.abs(np.subtract(run[steps:], 8)).max() < 0.4


def test_speed_trades_pace_for_calm(made):
    calm = holler.Controller(heater_log(closed=True), {"PV": 50}, BOUNDS, speed=0.3)
    assert calm.verdict.settling_time["PV"] > 1.3 * made.verdict.settling_time["PV"]
    travels = []
    for controller in (calm, copy.deepcopy(made)):
        plant, seen = resting()
        travels.append(loop(controller, plant, 300, seen=seen)["OP"].diff().abs().sum())
    assert travels[0] < 0.5 * travels[1]


def test_a_log_of_pure_feedback_is_refused_with_a_test_to_run():
    (plant, seen), rows, total, rng = resting(), [], 50.0, np.random.default_rng(0)
    for t in range(1200):
        total += 0.04 * (50 - seen["PV"])
        rows.append({"time": t, "PV": seen["PV"], "SP": 50, "OP": total + 1.5 * (50 - seen["PV"])})
        seen = plant(rows[-1]["OP"] + 3 * rng.normal())
    with pytest.raises(
        holler.InsufficientData,
        match=r"feedback.*step OP between \d.* and \d.*hold each step for \d",
    ):
        holler.Controller(holler.read_log(pd.DataFrame(rows), action="OP"), {"PV": 50})


@pytest.mark.parametrize(
    ("targets", "bounds", "why"),
    [
        ({"room": 20}, None, "no effect of OP on room"),
        ({"hum": 0}, None, "no effect of OP on hum"),
        ({"PV": 300}, None, "says too little of 300"),
        ({"PV": 70}, {"OP": (0, 40)}, "can hold PV from"),
        ({"PV": 50, "T2": 50}, None, "2 targets"),
        ({"PV": 50}, {"OP": (200, 300)}, "says nothing of 200"),
    ],
)
def test_what_the_log_cannot_support_is_refused(targets, bounds, why):
    with pytest.raises(holler.InsufficientData, match=why):
        holler.Controller(heater_log(n=700), targets, bounds)


def test_a_refused_target_leaves_the_old_one(controller):
    for value in (500, 5):
        with pytest.raises(holler.InsufficientData):
            controller.targets["PV"] = value
    for name, value in [("PV", np.nan), ("PV", "50"), ("T2", 50)]:
        with pytest.raises(ValueError, match="targets"):
            controller.targets[name] = value
    assert dict(controller.targets) == {"PV": 50}


@pytest.mark.parametrize(
    "arguments",
    [
        {"bounds": {"OP": (9, 1)}},
        {"limits": {"T2": 60}},
        {"rates": {"OP": 0}},
        {"rates": {"Q": 1}},
        {"speed": 0},
    ],
)
def test_bad_arguments_are_named(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        holler.Controller(heater_log(n=100), {"PV": 50}, **arguments)


def test_a_loaded_controller_moves_alike(controller, tmp_path):
    controller.targets["PV"] = 44
    controller.save(tmp_path / "c.holler")
    again = holler.load(tmp_path / "c.holler")
    assert again.verdict == controller.verdict
    assert loop(again, Heater(), 80).equals(loop(controller, Heater(), 80))


def test_text_in_an_array_of_readings_is_a_fault_like_any_other(controller):
    sound, moves = [40.0] * len(controller.readings), []
    for fault in np.nan, "ERR":
        controller.reset()
        controller.step(sound)
        moves.append(controller.step([fault, *sound[1:]]).tolist())
    assert moves[0] == moves[1]


def test_words_as_actions_are_named_as_the_cause():
    log = holler.Transitions([[1.0], [2]], ["on", "off"], [[2.0], [1]], names=["T"])
    with pytest.raises(ValueError, match="replace them with numbers"):
        holler.Controller(log, {"T": 1.5})


def test_targets_of_a_bent_plant_that_cannot_be_held_together_are_refused():
    """A mixer: the most of both heat and flow would need more hot water than there is."""
    rng = np.random.default_rng(1)
    taps = np.column_stack([np.repeat(rng.uniform(1, 4, 700 // n), n) for n in (50, 35)])
    rows = [np.array([45.0, 5])]
    for hot, cold in taps:
        rest = (80 * hot + 10 * cold) / (hot + cold), hot + cold
        rows.append(rows[-1] + np.multiply([0.2, 0.3], rest - rows[-1]))
    seen = rows + rng.normal(0, [0.2, 0.015], (701, 2))
    log = holler.Transitions(seen[:-1], taps, seen[1:], names=["T", "F"])
    controller = holler.Controller(log, {"T": 45, "F": 5})
    for hot, cold in rng.uniform(1.5, 3.5, (10, 2)):
        controller.targets.update(T=(80 * hot + 10 * cold) / (hot + cold), F=hot + cold)
    with pytest.raises(holler.InsufficientData, match="at once"):
        controller.targets.update(T=58, F=7)


def test_a_first_reading_outside_the_log_moves_nothing_until_it_is_confirmed(controller):
    plant, seen = resting()
    controller.targets["PV"] = seen["PV"]
    assert controller.step(seen | {"PV": 0}, applied={"OP": 50}) == {"OP": 50}
    assert np.abs(loop(controller, plant, 10, seen=seen).OP - 50).max() < 10
    controller.reset()
    moves = [controller.step(seen | {"PV": 0}, applied={"OP": 50})["OP"] for _ in range(3)]
    assert moves[:2] == [50, 50] and moves[2] > 55
