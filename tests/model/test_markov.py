"""holler.Model on tasks in which one observation is the whole state."""

import re

import gymnasium as gym
import numpy as np
import pytest
from rigs import Lag, heater_log, step_test

import holler
from holler.data import archive
from holler.model.markov import Markov


def changed(log, **fields):
    return holler.Transitions(**log.__getstate__() | fields)


def evaluated(model, variable, **columns):
    """The right side of one of its equations, read as Python."""
    right = re.search(rf"(?m)^Δ{variable} = (.*?)(  \(.*)?$", model.equations())[1]
    right = re.sub(r"\[(\w+) = (\w+)\]", r"(\1 == \2)", right).replace("^", "**")
    return eval(re.sub(r"(?<=[\w)]) (?=[\w(])", "*", right), {"max": np.maximum, **columns})


@pytest.fixture(scope="module")
def pole():
    return holler.Model(seed=0).fit(holler.collect("CartPole-v1", steps=1500, seed=0))


@pytest.fixture(scope="module")
def pendulum():
    return holler.Model(seed=0).fit(holler.collect("Pendulum-v1", steps=1000, seed=0))


def test_new_episodes_are_followed_without_a_look_at_them(pole, pendulum):
    assert pole.score(holler.collect("CartPole-v1", steps=500, seed=1), warmup=0) > 0.99
    log = holler.collect("Pendulum-v1", steps=1000, seed=1)
    assert pendulum.score(log, warmup=160) > 0.95
    seen = np.vstack([log.observations[:200], log.next_observations[199]])
    seen[21:] /= 2
    other = changed(log[:200], observations=seen[:-1], next_observations=seen[1:])
    np.testing.assert_array_equal(pendulum.simulate(other, 20), pendulum.simulate(log[:200], 20))


def test_the_equations_are_the_physics_in_the_logs_units(pole, pendulum):
    assert "Δx0 = 0.02 x1" in pole.equations()
    x0, x1, x2, x3 = (log := holler.collect("CartPole-v1", steps=100, seed=1)).observations.T
    found = evaluated(pole, "x3", x0=x0, x1=x1, x2=x2, x3=x3, u0=log.actions)
    np.testing.assert_allclose(found, log.changes[:, 3], atol=0.01)
    x0, x1, x2 = (log := holler.collect("Pendulum-v1", steps=100, seed=1)).observations.T
    found = evaluated(pendulum, "x2", x0=x0, x1=x1, x2=x2, u0=log.actions[:, 0])
    assert np.median(np.abs(found - 0.75 * x1 - 0.15 * log.actions[:, 0])) < 0.01


def test_a_hinge_far_from_the_origin_is_written_as_it_acts():
    rng = np.random.default_rng(0)
    x, u = rng.uniform(-310, -290, 600), rng.uniform(3, 7, 600)
    change = 0.5 * u - 0.4 * np.maximum(0, x + 296)
    model = holler.Model(seed=0).fit(holler.Transitions(x, u, x + change, np.zeros(600)))
    assert "max(0, x0 + 29" in model.equations()
    np.testing.assert_allclose(evaluated(model, "x0", x0=x, u0=u), change, atol=0.3)


def test_a_log_too_large_for_a_plans_trend_still_has_equations(monkeypatch):
    monkeypatch.setattr("holler.model.ensemble.TREND_WORK", 0)
    log = holler.collect("CartPole-v1", steps=2000, seed=0)
    assert "Δx0 = 0.02 x1" in holler.Model(seed=0).fit(log).equations()


def test_the_env_ends_episodes_where_the_task_does(pole):
    env, rng = pole.as_env(), np.random.default_rng(0)
    assert env.action_space == gym.spaces.Discrete(2)
    angles = []
    for seed in range(30):
        env.reset(seed=seed)
        while not any((step := env.step(rng.integers(2)))[2:4]):
            pass
        angles.append(abs(step[0][2]) * step[2])
    assert 0.19 < np.quantile(angles, 0.1) < np.quantile(angles, 0.9) < 0.27


def test_the_env_has_the_noise_of_the_task():
    rng = np.random.default_rng(0)
    x, u = rng.uniform(-5, 5, 2000), rng.uniform(-1, 1, 2000)
    log = holler.Transitions(x, u, 0.5 * x + u + rng.normal(0, 0.1, 2000), np.zeros(2000))
    env = holler.Model(seed=0).fit(log).as_env()
    errors = [0.5 * env.reset(seed=seed)[0][0] - env.step([0.0])[0][0] for seed in range(300)]
    assert np.std(errors) == pytest.approx(0.1, rel=0.3)


def test_uncertainty_grows_away_from_the_data_and_with_time(pendulum):
    log = holler.collect("Pendulum-v1", steps=1000, seed=1)
    near = pendulum.uncertainty(log, warmup=200).mean()
    assert pendulum.uncertainty(changed(log, actions=5 * log.actions), 200).mean() > 2 * near > 0
    assert pendulum.uncertainty(log, warmup=0).mean() > 10 * near


def test_a_process_has_uncertainty_too_and_is_spared_the_networks(monkeypatch):
    monkeypatch.delattr(Markov, "fit")
    monkeypatch.setattr("holler.model.model.GOOD_ENOUGH", 2)
    model = holler.Model(seed=0).fit(log := heater_log(closed=True))
    doubt, outputs = model.uncertainty(log), np.array([*model.roles_.values()]) == "output"
    assert ((doubt.max(axis=0) > 0) == outputs).all() and doubt.max() < 1


def test_a_process_with_dead_time_keeps_its_history_though_it_has_rewards():
    log = step_test(Lag(1.5, [12], 20))
    model = holler.Model(seed=0).fit(changed(log, rewards=np.zeros(len(log))))
    assert model.delays_["PV"]["OP"] == pytest.approx(20, abs=0.7)


def dial(seed, n=600):
    """An angle in degrees that words turn, beside a column of noise."""
    rng = np.random.default_rng(seed)
    words = rng.choice(["left", "stay", "right"], n, p=[0.2, 0.2, 0.6])
    turns = np.append(0, 15.0 * (words == "right") - 10.0 * (words == "left"))
    seen = np.column_stack([(1 + np.cumsum(turns)) % 360, rng.normal(size=n + 1)])
    return holler.Transitions(seen[:-1], words, seen[1:], names=["angle", "hum"])


def test_words_angles_junk_and_fault_codes(tmp_path):
    model, log = holler.Model(seed=0).fit(dial(0)), dial(1, 200)
    assert model.roles_ == {"angle": "output", "hum": "junk"}
    run = model.simulate(log, warmup=100)
    assert 0 <= run[:, 0].min() < run[:, 0].max() <= 360
    assert np.abs((run - log.next_observations + 180) % 360 - 180).max() < 5
    with pytest.raises(ValueError, match="never seen the action up"):
        model.simulate(changed(log, actions=["up"] * len(log)))
    seen = np.vstack([log.observations, log.next_observations[-1]])
    seen[100, 0] = -9999
    assert model.score(changed(log, observations=seen[:-1], next_observations=seen[1:]), 100) > 0.99
    model.save(path := tmp_path / "dial.holler")
    np.testing.assert_array_equal(holler.load(path).simulate(log, warmup=100), run)


def test_saving_and_a_damaged_file(pole, tmp_path):
    pole.save(path := tmp_path / "pole.holler")
    again, log = holler.load(path), holler.collect("CartPole-v1", steps=100, seed=1)
    np.testing.assert_array_equal(again.simulate(log, 0), pole.simulate(log, 0))
    assert again.equations() == pole.equations()
    for name in ("labels", "periods", "trend.input", "ending.sizes"):
        saved = archive.read(path)
        saved.arrays[f"model.{name}"] += 16
        archive.write(bad := tmp_path / "bad.holler", *saved)
        with pytest.raises(ValueError, match="damaged"):
            holler.load(bad)


def test_a_task_whose_action_never_varies_is_refused():
    log = changed(holler.collect("Pendulum-v1", steps=400, seed=0), actions=np.ones((400, 1)))
    with pytest.raises(holler.InsufficientData, match="always 1"):
        holler.Model().fit(log)


def test_short_episodes_are_run_free_by_default(pole):
    log = holler.collect("CartPole-v1", episodes=1, seed=1)[:8]
    np.testing.assert_array_equal(pole.simulate(log), pole.simulate(log, warmup=2))
    assert pole.score(log) == pole.score(log, warmup=2) > 0.9
