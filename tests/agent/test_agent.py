"""holler.Agent: that it learns, and that its model and planner agree with independent answers."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.wrappers import FrameStackObservation, TimeLimit, TransformObservation

import holler


def car(**kwargs):
    return gym.make("holler/MountainCar-v0", **kwargs)


def seen_as(env, sensors, size):
    return TransformObservation(env, sensors, Box(-np.inf, np.inf, (size,), np.float64))


@pytest.fixture(scope="module")
def driver():
    return holler.Agent("MountainCar-v0", seed=0).learn(800)


def test_the_defaults_learn_mountain_car(driver):
    assert holler.evaluate(driver, car(), 30).mean() > -110


def test_labelled_states_are_learned_one_by_one_without_the_envs_table():
    name = max(key for key in gym.registry if key.startswith("CliffWalking-v"))
    env = gym.make(name, max_episode_steps=100)
    assert holler.evaluate(holler.Agent(env, seed=0), env, 1)[0] < -13
    assert holler.evaluate(holler.Agent(env, seed=0).learn(1000), env, 1)[0] == -13


def test_an_agent_for_labels_learns_as_capi_does_and_saves_as_an_agent(tmp_path):
    agent = holler.Agent("FrozenLake-v1", seed=3).learn(episodes=30)
    agent.save(tmp_path / "agent.holler")
    agent = holler.load(tmp_path / "agent.holler")
    agent.env = "FrozenLake-v1"
    capi = holler.CAPI("FrozenLake-v1", model="learn", seed=3).learn(episodes=30).learn(2000)
    assert type(agent.learn(2000)) is holler.Agent and agent.gamma == capi.gamma
    np.testing.assert_array_equal(agent.episode_returns, capi.episode_returns)
    np.testing.assert_array_equal(agent.q_values(np.arange(16)), capi.q_values(np.arange(16)))
    assert agent.explain(14).value == capi.explain(14).value and len(agent.cases) == len(capi.cases)
    assert agent.metric is None and agent.actions.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("space", "labelled"),
    [
        (Dict({"a": Discrete(100), "b": Discrete(100)}), True),
        (Dict({"a": Discrete(100), "b": Discrete(101)}), False),
        (Dict({"a": Discrete(2), "b": Box(0, 1)}), False),
    ],
)
def test_few_discrete_observations_count_as_labels(space, labelled):
    agent = holler.Agent(observation_space=space, action_space=Discrete(2))
    assert type(agent) is holler.Agent and hasattr(agent, "cases") == labelled


@pytest.mark.parametrize(
    ("make", "steps", "threshold"),
    [
        (lambda: gym.make("holler/CartPole-v1"), 600, 475),
        (lambda: gym.make("holler/Pendulum-v1"), 400, -250),
        (lambda: gym.make("MountainCarContinuous-v0"), 1000, 90),
        (lambda: holler.envs.Messy(car(), seed=0), 1600, -110),
        (lambda: FrameStackObservation(seen_as(car(), lambda obs: obs[:1], 1), 2), 1000, -110),
    ],
    ids=["bad endings", "dense rewards", "a cost on actions", "junk sensors", "position alone"],
)
def test_the_defaults_learn(make, steps, threshold):
    agent = holler.Agent(make(), seed=1).learn(steps)
    assert holler.evaluate(agent, make(), 10).mean() > threshold


def test_forecasts_match_the_physics_walls_included():
    log = holler.collect(car(), steps=4000, seed=0, policy="persistent")
    agent = holler.Agent(car(), seed=0).ingest(log)
    env = gym.make("MountainCar-v0").unwrapped
    for state in [(-0.5, 0.01), (-0.9, -0.02), (-0.1, 0.02), (-1.19, -0.03)]:
        for action in range(3):
            env.state = state
            forecast = agent.forecast(state, action)
            np.testing.assert_allclose(forecast.next_observation, env.step(action)[0], atol=2e-4)
            assert forecast.reward == pytest.approx(-1) and forecast.termination < 0.01


def test_it_knows_the_goal_and_when_it_is_guessing(driver):
    assert driver.forecast([0.52, 0.03], 2).termination > 0.5
    visited = driver.experience.observations[100]
    assert driver.forecast(visited, 0).distance == 0
    assert driver.forecast([-1.1, 0.07], 0).distance > 0.3


def test_explain_shows_the_nearest_stored_transitions(driver):
    obs = driver.experience.observations[300]
    why = driver.explain(obs, k=4)
    assert why.action == driver.predict(obs)[0] == driver.actions[why.q_values.argmax()]
    assert len(why.similar) == 4 and len(why.forecasts) == 3
    assert (np.diff(why.distances) >= 0).all()
    assert (np.abs(why.similar.observations - obs) < [0.15, 0.015]).all()
    with pytest.raises(ValueError, match="no model yet"):
        holler.Agent(car()).explain(obs)


def test_the_metric_drops_junk_and_survives_saving(tmp_path):
    env = holler.envs.Messy(car(), junk=4, seed=0)
    agent = holler.Agent(env, seed=0).ingest(holler.collect(env, steps=1000, seed=0))
    np.testing.assert_array_equal(agent.metric.feature_importances_ > 0, env.real)
    agent.save(tmp_path / "agent.holler")
    loaded = holler.load(tmp_path / "agent.holler").metric
    np.testing.assert_array_equal(loaded.components_, agent.metric.components_)


def test_one_wild_reading_does_not_spoil_the_model():
    agent = holler.Agent(car(), seed=0)
    agent.observe([-0.5, 0], 1, -1, [999, 0], truncated=True)
    agent.ingest(holler.collect(car(), steps=400, seed=0))
    assert agent.forecast([-np.pi / 6, 0], 2).next_observation[1] == pytest.approx(1e-3, rel=0.05)


def test_a_small_second_log_is_planned_on():
    cells = np.c_[np.arange(100) % 5]
    agent = holler.Agent(observation_space=Box(0, 5, (1,)), action_space=Discrete(1))
    agent.ingest(holler.Transitions(cells, [0] * 100, cells + 1, np.zeros(100)))
    agent.ingest(holler.Transitions([[5]] * 3, [0] * 3, [[6]] * 3, [1, 1, 1], [True] * 3))
    assert agent.q_values([2]).max() > 0.5


def test_an_angle_that_wraps_is_no_jump():
    def in_degrees(obs):
        return np.array([np.degrees(np.arctan2(obs[1], obs[0])), obs[2]])

    env = seen_as(gym.make("holler/Pendulum-v1"), in_degrees, 2)
    agent = holler.Agent(env, gamma=0.9, seed=0).ingest(holler.collect(env, steps=400, seed=0))
    angle, speed = agent.forecast([179.0, 2.0], [0.0]).next_observation
    assert angle % 360 == pytest.approx(179 + np.degrees(0.05 * 2), abs=0.5)
    assert speed == pytest.approx(2, abs=0.05)


def test_noisy_sensors_do_not_drag_the_model_to_the_mean():
    env = gym.make("holler/MountainCarNoisy-v0")
    log = holler.collect(env, steps=3000, seed=0, policy="persistent")
    agent = holler.Agent(env, seed=0).ingest(log)
    valley = (-np.pi / 6 + 0.3) / 0.9
    # Coasting through the valley floor keeps the speed. A plain regression loses a tenth of it.
    assert agent.forecast([valley, 0.4], 1).next_observation[1] == pytest.approx(0.4, abs=0.015)


class Puck(gym.Env):
    """Steer toward the origin, with two continuous actions and observations in a Dict."""

    observation_space = Dict({"x": Box(-2, 2, (1,)), "y": Box(-2, 2, (1,))})
    action_space = Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.uniform(-1, 1, 2)
        return self.show(), {}

    def step(self, action):
        self.place = np.clip(self.place + 0.1 * action, -2, 2)
        return self.show(), -float(self.place @ self.place), False, False, {}

    def show(self):
        x, y = self.place.astype(np.float32)[:, None]
        return {"x": x, "y": y}


def test_dict_observations_and_two_continuous_actions():
    agent = holler.Agent(TimeLimit(Puck(), 30), seed=0).learn(300)
    assert agent.actions.shape == (9, 2)
    assert agent.predict({"x": [0.8], "y": [-0.8]})[0].tolist() == [-1, 1]


def test_values_equal_value_iteration_on_a_chain():
    cells = np.repeat(np.arange(8), 2).tolist() * 3
    moves = [0, 1] * 24
    after = np.clip(np.add(cells, np.multiply(moves, 2) - 1), 0, 8)
    log = holler.Transitions(
        np.c_[cells], moves, np.c_[after], np.full(48, -1.0), terminated=after == 8
    )
    agent = holler.Agent(observation_space=Box(0, 8, (1,)), action_space=Discrete(2), gamma=0.9)
    values = agent.ingest(log).q_values(np.c_[np.arange(8)]).max(axis=1)
    np.testing.assert_allclose(values, -(1 - 0.9 ** (8 - np.arange(8))) / 0.1, atol=0.15)


@pytest.mark.parametrize(
    ("actions", "words"),
    [
        (Box(-1, 1, (17,)), "16 numbers"),
        (Box(-np.inf, np.inf, (1,)), "bounded"),
        (Discrete(33), "up to 32"),
    ],
)
def test_actions_past_the_limits_are_refused(actions, words):
    with pytest.raises(ValueError, match=words):
        holler.Agent(observation_space=Box(0, 1, (2,)), action_space=actions)
