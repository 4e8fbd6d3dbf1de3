import gymnasium as gym
import numpy as np
import pytest
from toy_experiment import Corridor, Walker, describe

import holler
from holler.experiments.runner import Experiment
from holler.experiments.trial import Seeds, run_trial

CAR = {"car": {"env": "holler/MountainCar2D-v0"}}


def outcome(description, index=0):
    (cell,) = Experiment.of(description, None, None).cells
    return run_trial(cell.setup, index)


def on_corridor(agent, **shared):
    return {"tasks": {"corridor": {"env": Corridor}}, "agents": {"a": agent}, **shared}


def test_a_budget_of_steps_is_exact_and_evaluation_is_periodic():
    evaluation = {"every": 10, "growth": 2, "episodes": 3}
    result = outcome(on_corridor({"class": Walker}, steps=137, evaluation=evaluation))
    assert result.steps == 137
    assert 137 - 20 < result.lengths.sum() <= 137
    assert [row["steps"] for row in result.evaluations] == [0, 10, 20, 40, 80, 137]
    assert all(-4 <= row["return"] <= -3 for row in result.evaluations)


@pytest.mark.parametrize("until", ["done", 3])
def test_a_trial_stops_at_its_target(until):
    calls = iter(range(1, 100))

    def measure(agent, env):
        count = next(calls)
        return {"return": count, "done": count == 3}

    evaluation = {"every": 2, "function": measure, "until": until}
    assert len(outcome(describe() | {"evaluation": evaluation}).returns) == 4


def test_an_agent_with_its_own_loop_is_counted_by_the_runner():
    class Looper:
        def __init__(self, env, seed):
            self.env = env

        def learn(self, episodes):
            for _ in range(episodes):
                self.env.reset()
                while not any(self.env.step(0)[2:4]):
                    pass

    result = outcome(on_corridor({"class": Looper}, episodes=3))
    assert (result.steps, list(result.returns)) == (60, [-20] * 3)
    Looper.learn = lambda self, episodes: None
    with pytest.raises(RuntimeError, match="after no episodes"):
        outcome(on_corridor({"class": Looper}, episodes=3))


def test_an_argument_drawn_per_trial_is_the_same_for_every_agent():
    def tag(index, right):
        description = describe(right=right) | {"record": lambda agent, env: {"tag": env.tag}}
        description["tasks"]["corridor"]["per_trial"] = {"tag": {"uniform": [2, 3]}}
        result = outcome(description, index)
        assert result.settings["env_args"] == {"tag": result.extras["tag"]}
        return result.extras["tag"]

    assert 2 < tag(0, 0.5) == tag(0, 0.9) != tag(1, 0.5)


@pytest.mark.parametrize("make", ["sarsa", lambda env, seed: holler.Sarsa(env, seed=seed)])
def test_a_trial_equals_the_agent_run_by_hand_whatever_is_measured(make):
    description = {"episodes": 12, "tasks": CAR, "agents": {"a": {"class": make}}}
    result = outcome(description | {"evaluation": {"every": 5, "episodes": 1}})
    by_hand = holler.Sarsa(gym.make(CAR["car"]["env"]), seed=result.seed).learn(episodes=12)
    np.testing.assert_array_equal(result.returns, by_hand.episode_returns)
    assert len(set(result.returns)) > 1


def test_collection_counts_and_controls_keep_the_volume():
    def run(**control):
        metric = {"episodes": 2, "args": {"recipe": "paper"}, **control}
        return outcome({"episodes": 3, "tasks": CAR, "agents": {"FittedRMax": {"metric": metric}}})

    learned = run()
    assert (len(learned.returns), list(learned.lengths[:2])) == (3, [500, 500])
    assert learned.steps == learned.lengths.sum()
    volume = np.linalg.det(learned.extras["metric"])
    np.testing.assert_allclose(run(control="isotropic").extras["metric"], volume**0.5 * np.eye(2))

    log = holler.collect(CAR["car"]["env"], episodes=2, seed=Seeds.of(0, 0).collection)
    spread = log.observations.std(axis=0)
    expected = np.diag(volume**0.5 * spread.prod() / spread**2)
    np.testing.assert_allclose(run(control="standardised").extras["metric"], expected)


def test_a_fault_code_is_no_part_of_a_collected_return():
    def flaky():
        rewards = iter([-1] * 50 + [32767] + [-1] * 999)
        return gym.wrappers.TransformReward(gym.make(CAR["car"]["env"]), lambda _: next(rewards))

    agents = {"FittedRMax": {"metric": {"episodes": 1, "args": {"recipe": "paper", "passes": 1}}}}
    with pytest.warns(UserWarning, match="counts as 0"):
        result = outcome({"steps": 501, "tasks": {"car": {"env": flaky}}, "agents": agents})
    assert result.returns.tolist() == [-499]


def test_collected_episodes_that_support_no_policy_only_put_off_the_evaluation():
    agent = {"metric": {"ingest": True, "args": {"recipe": "paper"}}}
    description = {"steps": 700, "tasks": CAR, "agents": {"FittedRMax": agent}}
    result = outcome(description | {"evaluation": {"every": 300, "episodes": 1}})
    assert [row["steps"] for row in result.evaluations] == [600, 700]


def test_the_arguments_of_agent_may_be_set():
    record = {"record": lambda agent, env: {"gamma": agent.gamma}}
    assert outcome(
        on_corridor({"class": "Agent", "args": {"gamma": 0.9}}, steps=10) | record
    ).extras == {"gamma": 0.9}
