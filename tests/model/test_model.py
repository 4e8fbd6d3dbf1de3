"""holler.Model, against plants whose equations are known."""

import re

import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env
from rigs import Lag, heater_log, heater_table, stairs, step_test, table

import holler
from holler.data import archive
from holler.model.samples import _dropped


@pytest.fixture(scope="module")
def heater():
    return holler.Model(seed=0).fit(heater_log(closed=True))


def test_a_closed_loop_record_gives_roles_delays_and_gains(heater):
    roles = {"PV": "output", "T2": "output", "room": "disturbance"}
    assert heater.roles_ == roles | {"PV_SP": "set-point", "hum": "junk"}
    assert heater.delays_["PV"] == pytest.approx({"OP": 5, "room": 8}, abs=2)
    assert heater.delays_["T2"] == pytest.approx({"OP": 1}, abs=0.3)
    line = re.fullmatch(
        r"T2 = (\S+) exp\(-(\S+) s\) / \((\S+) s \+ 1\) · OP", heater.equations().splitlines()[1]
    )
    assert [*map(float, line.groups())] == pytest.approx([0.8, 2, 20], rel=0.1)  # in seconds
    assert heater.score(heater_log(seed=1, closed=True)) > 0.99


def test_a_smooth_column_is_no_output_just_for_being_smooth():
    rng, swell = np.random.default_rng(0), Lag(30, [[60, 2, 1]])
    rows = heater_table(n=700).assign(swell=[swell(x) for x in rng.normal(size=700)])
    assert holler.Model(seed=0).fit(holler.read_log(rows, action="OP")).roles_["swell"] == "junk"


def test_a_set_point_is_known_by_its_behaviour_too():
    log = holler.read_log(heater_table(closed=True).rename(columns={"PV_SP": "w"}), action="OP")
    assert holler.Model(seed=0).fit(log).roles_["w"] == "set-point"


@pytest.mark.parametrize(
    ("plant", "delay"),
    [
        ((1.5, [12], 45), 45),
        ((0.02, [[1, 0], 5], 3), 3),
        ((1, [20, 8], 2, [-12, 1]), 2),
        ((-1, [[40, 1.5, 1]], 4), 4),
    ],
    ids=["dead time", "integrator", "inverse response", "resonance"],
)
def test_textbook_plants_are_recovered(plant, delay):
    model = holler.Model(seed=0).fit(step_test(Lag(*plant)))
    assert model.delays_["PV"]["OP"] == pytest.approx(delay, abs=0.7)
    assert model.score(step_test(Lag(*plant), seed=1), warmup=100) > 0.98
    assert "curve" not in model.equations() and "sigmoid" not in model.equations()


@pytest.mark.parametrize(
    "bend", [{"before": lambda u: 20 * np.expm1(u / 25)}, {"after": lambda y: 20 * np.tanh(y / 15)}]
)
def test_a_nonlinearity_is_added_where_there_is_one(bend):
    model = holler.Model(seed=0).fit(step_test(Lag(1, [15, 4], 3), **bend))
    assert "curve" in model.equations()
    assert model.score(step_test(Lag(1, [15, 4], 3), seed=1, **bend)) > 0.995


def test_heavy_oversampling_and_drift():
    rng, path = np.random.default_rng(0), Lag(2, [900], 300)
    rows = table(path, np.r_[np.zeros(400), stairs(rng, 24_000, 2400)])
    rows["PV"] += rng.normal(size=len(rows)) + np.linspace(0, 15, len(rows))
    model = holler.Model(seed=0).fit(holler.read_log(rows, action="OP"))
    assert model.delays_["PV"]["OP"] == pytest.approx(300, rel=0.05)
    assert float(model.equations().split()[2]) == pytest.approx(2, rel=0.05)


def test_a_free_run_never_sees_the_outputs_after_the_warmup(heater):
    rows = heater_table(seed=2, closed=True)
    run = heater.simulate(holler.read_log(rows, action="OP"), warmup=50)
    rows.loc[51:, ["PV", "T2"]] *= np.linspace(1, 2, len(rows) - 51)[:, None]
    np.testing.assert_array_equal(heater.simulate(holler.read_log(rows, action="OP")), run)
    turned = holler.read_log(rows[rows.columns[::-1]], action="OP")
    np.testing.assert_array_equal(heater.simulate(turned)[:, ::-1], run)
    with pytest.raises(ValueError, match="has the columns"):
        heater.simulate(holler.read_log(rows.drop(columns="T2"), action="OP"))
    with pytest.raises(ValueError, match="period of 6 s"):
        heater.score(holler.read_log(rows.assign(time=3 * rows["time"]), action="OP"))


def test_fault_codes_do_not_reach_the_model():
    log = step_test(Lag(1, [15], 8))
    seen = np.append(log.observations, log.next_observations[-1])
    seen[[100, 101, 400, 777]] = -999
    faulty = holler.Transitions(seen[:-1], log.actions[:, 0] + 0.0, seen[1:])
    assert holler.Model(seed=0).fit(faulty).score(log) > 0.999


def test_spikes_are_left_out():
    rows = table(Lag(0.8, [20], 4), stairs(rng := np.random.default_rng(0), 600, 75))
    rows["PV"] += rng.normal(0, 0.1, 600)
    rows.loc[[70, 222, 300, 515], "PV"] += [90, -40, 25, -70]
    verdict = holler.Controller(holler.read_log(rows, action="OP"), {"PV": 40}).verdict
    assert verdict.fit["PV"] > 0.999 and np.ptp(verdict.covered["PV"]) < 81


@pytest.mark.parametrize("dead", [slice(200, 212), slice(300, 420), slice(40), slice(560, None)])
def test_a_long_dropout_is_left_out(dead):
    rows = table(Lag(0.3, [20], 4), stairs(rng := np.random.default_rng(0), 600, 75))
    rows["PV"] += 50 + rng.normal(0, 0.1, 600)
    rows.loc[rows.index[dead], "PV"] = 0
    verdict = holler.Controller(holler.read_log(rows, action="OP"), {"PV": 65}).verdict
    assert verdict.fit["PV"] > 0.99 and verdict.covered["PV"][0] > 45


def test_a_reading_that_hovers_or_is_exact_has_no_dropout():
    steps = np.arange(600)
    pump = np.random.default_rng(0).normal(12, 0.1, 600) * (steps // 50 != 2)
    recipe = np.where(steps < 300, steps / 10, 30) * (steps < 500)
    assert not len(_dropped(pump)) and not len(_dropped(30 - recipe))


def test_a_dead_time_is_sought_again_once_the_lags_are_known():
    """An integrator with a lag and an encoder, under a PI, whose first scan goes astray."""
    rng, path, rows, total, seen = np.random.default_rng(6), Lag(0.03, [[1, 0], 10]), [], 0, 0.0
    for wanted in stairs(rng, 700, 100, -10, 10):
        total += (wanted - seen) / 60
        rows.append((seen, wanted, move := np.clip(4 * (wanted - seen) + total, -50, 50)))
        seen = round(20 * (path(move) + 0.01 * rng.normal())) / 20
    log = holler.read_log(pd.DataFrame(rows, columns=["PV", "SP", "OP"]), action="OP")
    assert holler.Model(seed=0).fit(log).delays_["PV"]["OP"] < 0.5


def test_a_stretch_in_which_the_sensor_froze_is_left_out():
    rows = table(Lag(0.8, [20], 4), stairs(rng := np.random.default_rng(0), 900, 75))
    rows["PV"] += rng.normal(0, 0.1, 900)
    sound = holler.read_log(rows, action="OP")
    rows.loc[290:420, "PV"] = rows["PV"][290]
    assert holler.Model(seed=0).fit(holler.read_log(rows, action="OP")).score(sound) > 0.999


def test_the_env_follows_the_plant(heater):
    env = heater.as_env(reward=lambda _, __, after: -np.abs(after[:, 0] - 50), max_steps=300)
    with pytest.warns(UserWarning):  # of unbounded and unscaled spaces
        check_env(env, skip_render_check=True)
    room = env.reset(seed=0)[0][2]
    for _ in range(300):
        seen, reward, terminated, truncated, _ = env.step([40.0])
    assert seen[:2] == pytest.approx([44 + 0.9 * (room - 20), 52], abs=0.7)
    assert (reward, terminated, truncated) == (-abs(seen[0] - 50), False, True)


def test_the_env_takes_the_steps_of_a_free_run():
    log = step_test(Lag(1, [15, 4], 7), after=lambda y: 20 * np.tanh(y / 15))
    model = holler.Model(seed=0).fit(log)
    for start in (1, 100):  # within the dead time, and past it
        step = model._parts[1].begin(log[:start], None)
        run = [step(action)[0] for action in log.actions[start:300]]
        np.testing.assert_allclose(run, model.simulate(log[:300], warmup=start)[start:])


@pytest.mark.parametrize(("given", "why"), [([np.nan], "finite"), ([1, 2], "one number")])
def test_the_env_checks_a_users_reward(heater, given, why):
    env = heater.as_env(reward=lambda *_: given)
    env.reset(seed=0)
    with pytest.raises(ValueError, match=why):
        env.step([40.0])


def test_saving_and_a_damaged_file(heater, tmp_path):
    heater.save(path := tmp_path / "model.holler")
    again, log = holler.load(path), heater_log(seed=3, closed=True)
    np.testing.assert_array_equal(again.simulate(log), heater.simulate(log))
    assert again.equations() == heater.equations()
    saved = archive.read(path)
    saved.arrays["model.0.laws"] += 50
    archive.write(path, *saved)
    with pytest.raises(ValueError, match="damaged"):
        holler.load(path)


def test_what_cannot_be_modelled_says_so():
    with pytest.raises(AttributeError, match="not been fitted"):
        holler.Model().equations()
    with pytest.raises(TypeError, match="read_log"):
        holler.Model().fit("rig.csv")
    with pytest.raises(holler.InsufficientData, match="always 3"):
        holler.Model().fit(holler.read_log(heater_table().assign(OP=3.0), action="OP"))
