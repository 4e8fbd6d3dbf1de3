"""Agent's memory: when it is taken, what it holds, and that every door carries it."""

import copy
import ctypes
import shutil
import subprocess

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiDiscrete

import holler
from holler.agent._actor import DEPTH
from holler.agent.choices import Choices
from holler.agent.evidence import Evidence
from holler.agent.hindsight import Reach
from holler.agent.memory import Memory
from holler.report.animation import Recording
from holler.report.diagnostics import diagnose
from holler.runtime.spaces import Actions


class Puck(gym.Env):
    """A mass to be brought to 0. Only its position shows, or its pushes arrive late."""

    def __init__(self, hidden=True, delay=0, labels=False):
        self.shown, self.delay, self.labels = 1 if hidden else 2, delay, labels
        self.observation_space = Box(-np.inf, np.inf, (self.shown,), np.float32)
        self.action_space = Discrete(3, start=-1) if labels else Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.v, self.t = self.np_random.uniform(-1, 1), self.np_random.uniform(-1, 1), 0
        self.waiting = [0.0] * self.delay
        return self.seen(), {}

    def step(self, action):
        self.waiting.append(np.asarray(action).item())
        self.v += 0.3 * self.waiting.pop(0) - 0.02 * self.v
        self.x, self.t = self.x + 0.1 * self.v, self.t + 1
        return self.seen(), -abs(self.x), False, self.t == 40, {}

    def seen(self):
        return np.array([self.x, self.v][: self.shown], np.float32)


def found(env, steps=300):
    log = holler.collect(env, steps=steps, seed=0)
    return Evidence(log, Choices(Actions(env.action_space))).with_hindsight(Reach()).memory.reach


def only(task, columns):
    space = Box(-np.inf, np.inf, (len(columns),))
    return gym.wrappers.TransformObservation(gym.make(task), lambda obs: obs[columns], space)


@pytest.fixture(scope="module")
def blind():
    return holler.Agent(Puck(), seed=0).ingest(holler.collect(Puck(), steps=600, seed=0))


@pytest.fixture(scope="module")
def late():
    env = Puck(hidden=False, delay=2, labels=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("holler.agent.learner.suits_graph", lambda *_: False)
        return holler.Agent(env, seed=0).ingest(holler.collect(env, steps=400, seed=0))


def test_it_finds_how_much_to_remember():
    assert found(Puck()) == ((0,), 1, 0)
    assert found(only("Pendulum-v1", [0, 1])) == ((0, 1), 1, 0)
    # Euler's method shows a push in the positions only a step later.
    assert found(only("CartPole-v1", [0, 2])) == ((0, 1), 1, 1)
    for delay in (1, 2, 5):
        assert found(Puck(hidden=False, delay=delay)) == ((), 0, delay)
    assert found(Puck(delay=2, labels=True)) == ((0,), 1, 2)


@pytest.mark.parametrize(
    "task", ["CartPole-v1", "Pendulum-v1", "Acrobot-v1", "holler/MountainCarNoisy-v0"]
)
def test_a_state_in_full_view_needs_none(task):
    for steps in (50, 160, 400):
        assert found(gym.make(task), steps) == Reach()
        assert found(holler.envs.Messy(gym.make(task), seed=1), steps) == Reach()


@pytest.mark.parametrize("labels", [2, 32])
def test_slow_ripples_that_no_polynomial_fits_need_none(labels):
    rng = np.random.default_rng(0)
    pushes, actions = rng.normal(size=(labels, 4)), rng.integers(labels, size=(100, 40))
    states, mixture = [rng.uniform(-3, 3, (40, 4))], rng.normal(size=(4, 4))
    for taken in actions:
        states.append(states[-1] + 0.02 * (pushes[taken] + np.sin(states[-1] @ mixture)))
    before, after = (np.swapaxes(x, 0, 1).reshape(-1, 4) for x in (states[:-1], states[1:]))
    log = holler.Transitions(before, actions.T.ravel(), after, after[:, 0])
    assert not Evidence(log, Choices(Actions(Discrete(labels)))).with_hindsight(Reach()).memory


def test_no_history_crosses_a_reset_or_a_fault():
    log = holler.collect(Puck(), steps=120, seed=0)
    seen, after = log.observations.copy(), log.next_observations.copy()
    seen[60] = after[59] = -999
    log = holler.Transitions(seen, log.actions, after, log.rewards, None, log.truncated)
    evidence = Evidence(log, Choices(Actions(Puck().action_space)), None, Reach((0,), 1, 2))
    rows = np.array([i for i in range(120) if i % 40 >= 2 and not 59 <= i <= 62])
    x, u = seen[:, 0], log.actions[:, 0]
    assert np.array_equal(evidence.rows, rows)
    expected = [x[rows], x[rows] - x[rows - 1], u[rows - 1], u[rows - 2]]
    assert np.array_equal(evidence.log.observations.T, expected)
    expected = [after[rows, 0], after[rows, 0] - x[rows], u[rows], u[rows - 1]]
    assert np.array_equal(evidence.log.next_observations.T, expected)


def test_angles_change_the_short_way_and_labels_are_told_apart():
    space = Actions(MultiDiscrete([3, 2], start=[-1, 5]))
    actions = [[1, 5], [0, 6], [-1, 5]]
    log = holler.Transitions([340, 355, 5], actions, [355, 5, 20], names=["dial"], periods=[360])
    wide = Memory.of(Reach((0,), 1, 1), log, space).widen(log)
    assert wide.observations.tolist() == [[355, 15, 0, 1, 0], [5, 10, 1, 0, 1]]
    assert wide.names[1:3] == ("change of dial, 1 back", "action[0] = 0, 1 back")


def test_memory_is_what_solves_the_task(blind, late):
    assert holler.evaluate(late, late.env, 10).mean() > -14
    without = holler.Agent(Puck(), memory=False, seed=0).ingest(blind.experience)
    assert without.memory is None and without.predict([0.5])[1] is None
    with_it, with_none = (holler.evaluate(each, Puck(), 10).mean() for each in (blind, without))
    assert with_it > 0.7 * with_none


def test_a_caller_without_state_is_told(blind):
    for call in blind.predict, blind.q_values, blind.explain, lambda x: blind.forecast(x, [0]):
        with pytest.raises(ValueError, match="remembers earlier steps"):
            call([0.5])
    with pytest.raises(ValueError, match="what predict last returned"):
        blind.predict([[0.5], [0.2]], blind.predict([0.5], None)[1])
    with pytest.raises(ValueError, match="one for each of 2 rows"):
        blind.predict([[0.5], [0.2]], None, [True] * 3)
    agent = copy.deepcopy(blind)
    with pytest.warns(UserWarning, match="pass back the state"):
        [agent.predict([0.5], None) for _ in range(10)]


def test_a_batch_is_its_rows_alone(late):
    rng, state, own = np.random.default_rng(0), None, [None] * 3
    for _ in range(30):
        seen, starts = rng.normal(0, 0.1, (3, 2)), rng.random(3) < 0.2
        given = copy.copy(state)
        actions, after = late.predict(seen, state, starts)
        np.testing.assert_array_equal(given, state)
        for i in range(3):
            action, own[i] = late.predict(seen[i], None if starts[i] else own[i])
            assert action == actions[i]
        np.testing.assert_array_equal(state := after, np.vstack(own))
    assert state.shape == (3, DEPTH, 3)


def test_questions_take_the_state(blind):
    state = blind.predict([0.2], None)[1]
    # It has moved by 0.1, and so will again.
    forecast = blind.forecast([0.3], [0.0], state=state)
    assert forecast.next_observation == pytest.approx([0.398], abs=0.005)
    why = blind.explain([0.3], state=state)
    assert why.action == blind.predict([0.3], state)[0] < 0
    assert np.array_equal(why.q_values, blind.q_values([0.3], state=state))
    assert why.similar.observations.shape == (5, 1) and (why.similar.changes > 0).all()
    assert blind.model.score(blind.memory.widen(blind.experience)) > 0.9
    # A fault code in the last reading is no speed.
    state = blind.predict([-999.0], state)[1]
    assert np.array_equal(blind.q_values([0.3], state=state), blind.q_values([0.3], state=None))


def test_act_remembers_what_observe_was_given(blind):
    def pushes(before, ended):
        agent = copy.deepcopy(blind)
        agent.observe([before], [0.0], -0.1, [0.0], truncated=ended)
        return np.mean([agent.act([0.0]) for _ in range(40)])

    assert pushes(-0.1, False) < -0.5 < 0.5 < pushes(0.1, False)
    assert pushes(-0.1, True) == pushes(0.1, True)


def test_a_saved_agent_goes_on_alike(tmp_path):
    def reward(obs, action, next_obs):
        return -np.abs(next_obs).sum(axis=1) if obs.shape[1] == 1 else None

    env = Puck()
    agent = holler.Agent(env, reward=reward, seed=0).learn(100)
    agent.save(tmp_path / "puck.holler")
    loaded = holler.load(tmp_path / "puck.holler", env=copy.deepcopy(env))
    loaded.use_reward(reward)
    assert repr(loaded.memory) == repr(agent.memory) == "Memory(columns=(0,), changes=1, actions=0)"
    assert np.array_equal(*(each.learn(30).experience.actions for each in (agent, loaded)))


def test_memory_arrives_from_the_background():
    agent = holler.Agent(Puck(), background=True, seed=0).learn(120)
    assert agent.memory.columns == (0,) and agent.learn(10).predict([0.1], None)[1] is not None


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.parametrize("name", ["blind", "late"])
def test_exported_c_remembers_alike(name, request, tmp_path):
    agent = request.getfixturevalue(name)
    source, _ = agent.export(tmp_path / "policy.c")
    flags = "-std=c99 -O1 -Wall -Wextra -Wpedantic -Wshadow -Wvla -Werror -shared -fPIC"
    subprocess.run(["cc", *flags.split(), source, "-lm", "-o", tmp_path / "p.so"], check=True)
    library, env = ctypes.CDLL(str(tmp_path / "p.so")), copy.deepcopy(agent.env)
    assert not hasattr(library, "policy_act")
    memory, action, same = (ctypes.c_double * 100)(), np.zeros(1, np.float32), []
    for seed in range(5):
        library.policy_init(memory)
        obs, state = env.reset(seed=seed)[0], None
        for step in range(40):
            obs = np.full_like(obs, -999) if step == 30 else obs
            assert library.policy_step(memory, obs.ctypes, action.ctypes) == 0
            ours, state = agent.predict(obs, state)
            same.append(np.allclose(ours, action, atol=1e-4))
            library.policy_applied(memory, np.array(ours, np.float32).ctypes)
            obs = env.step(ours)[0]
    assert np.mean(same) > 0.98
    assert library.policy_step(memory, np.full_like(obs, np.nan).ctypes, action.ctypes) == 1


def test_a_report_draws_an_agent_with_memory(late, monkeypatch):
    monkeypatch.setattr("holler.report.diagnostics.RESOLUTION", 4)
    found = diagnose(late, late.env, Recording(late.env, False, False), None, lambda: None)
    assert found["importance"].shape == (2,) and found["importance"].sum() == pytest.approx(1)
    assert found["policy"].shape == found["value"].shape == (4, 4)


def test_explain_finds_steps_that_came_after_the_plan(blind):
    agent, state = copy.deepcopy(blind), blind.predict([0.2], None)[1]
    before = agent.explain([0.3], state=state)
    for x, after in (0.2, 0.3), (0.3, 0.345), (0.345, -999):
        agent.observe([x], before.action, -after, [after])
    why = agent.explain([0.3], k=1000, state=state)
    assert agent._learner.planned_at == 600 and why.similar.next_observations[0, 0] == 0.345
    assert why.distances[0] < 1e-9 and np.allclose(why.distances[1:6], before.distances)
    # Neither an episode's first step, nor one with a fault code.
    assert len(why.similar) == 600 - 15 + 1 and (np.diff(why.distances) >= 0).all()
