"""CAPI, ManCAPI, Q-learning and value iteration, against exact solutions."""

import copy
import signal
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from gymnasium.wrappers import TimeLimit, TransformReward
from matplotlib.figure import Figure
from scipy.optimize import linprog

import holler
from holler.data import archive
from holler.experiments.papers.retrieval import QUERY, SEALED_ROOM, taught


class TableEnv(gym.Env):
    """Samples from a table of Gymnasium's form."""

    def __init__(self, P):
        self.P = P
        self.observation_space, self.action_space = Discrete(len(P)), Discrete(len(P[0]))
        self.initial_state_distrib = np.full(len(P), 1 / len(P))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.s = int(self.np_random.choice(np.flatnonzero(self.initial_state_distrib)))
        return self.s, {}

    def step(self, action):
        chance = self.np_random.random()
        for p, self.s, reward, terminated in self.P[self.s][action]:  # noqa: B007, B020
            if (chance := chance - p) < 0:
                break
        return self.s, reward, terminated, False, {}


def random_task(seed):
    rng = np.random.default_rng(seed)
    n, n_actions, branches = rng.integers(2, 25), rng.integers(1, 4), rng.choice([1, 3])
    shift, ending = rng.choice([-2, 0, 2]), rng.choice([0, 0.05, 0.3])

    def outcomes():
        chances = rng.dirichlet(np.ones(rng.integers(1, branches + 1)))
        return [(p, rng.integers(n), shift + rng.normal(), rng.random() < ending) for p in chances]

    P = [[outcomes() for _ in range(n_actions)] for _ in range(n)]
    return TimeLimit(TableEnv(P), 20), float(rng.choice([0.5, 0.9, 0.99]))


def solve_by_linear_programming(P, gamma):
    rows, bounds = [], []
    for s, actions in enumerate(P):
        for outcomes in actions:
            rows.append(-np.eye(len(P))[s])
            bounds.append(-sum(p * reward for p, _, reward, _ in outcomes))
            for p, t, _, terminated in outcomes:
                rows[-1][t] += gamma * p * (not terminated)
    return linprog(np.ones(len(P)), rows, bounds, bounds=(None, None)).x


def share_of_optimal(agent, env):
    solution = holler.value_iteration(env)
    return 1 - (solution.optimal_return - solution.greedy_return(agent)) / abs(
        solution.optimal_return
    )


def excess(agent, solution):
    """How far the most overrated case is above its optimal value."""
    stored = agent.cases.lookup(solution.states.reshape(len(solution.states), -1), -np.inf)
    return (stored - solution.values).max()


@pytest.mark.parametrize("seed", range(8))
def test_value_iteration_equals_a_linear_programme(seed):
    env, gamma = random_task(seed)
    expected = solve_by_linear_programming(env.unwrapped.P, gamma)
    assert holler.value_iteration(env, gamma).values == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("slip", [0, 0.3])
def test_the_exact_return_is_the_mean_of_many_episodes(slip):
    env = gym.make("holler/Maze-v0", size=5, slip=slip)
    agent, solution = holler.QLearning(env, seed=0).learn(150), holler.value_iteration(env)
    returns = holler.evaluate(agent, env, 4000)
    assert solution.greedy_return(agent) == pytest.approx(returns.mean(), abs=returns.std() / 16)
    assert returns.mean() < solution.optimal_return - 5


@pytest.mark.parametrize("seed", range(60))
def test_no_stored_value_exceeds_the_optimal_one(seed):
    env, gamma = random_task(seed)
    solution, P = holler.value_iteration(env, gamma), env.unwrapped.P
    kind, args = [
        (holler.CAPI, {}),
        (holler.CAPI, {"expansions": 2, "online": True}),
        (holler.CAPI, {"expansions": 1, "model": lambda s, a: P[s][a]}),
        (holler.CAPI, {"retrieval": "compiled"}),
        (holler.ManCAPI, {}),
    ][seed % 5]
    agent = kind(env, gamma=gamma, seed=seed, **args)
    for steps in 3, 10, 30, 100, 400:
        assert excess(agent.learn(steps), solution) <= 1e-8
    assert len(agent.cases) > 0


@pytest.mark.parametrize("seed", range(10))
def test_stored_values_rise_to_the_optimal_ones_even_if_nothing_ends(seed):
    env, _ = random_task(seed)
    agent = holler.CAPI(env, gamma=0.7, seed=0).learn(4000)
    solution = holler.value_iteration(env, 0.7)
    assert agent.q_values(solution.states).max(axis=1) == pytest.approx(solution.values, abs=1e-3)


@pytest.mark.parametrize("slip", [0, 0.2])
def test_a_maze_keeps_the_lower_bound_and_is_solved(slip):
    env = gym.make("holler/Maze-v0", size=12, slip=slip)
    agent = holler.CAPI(env, seed=0).learn(5000 if slip else 500)
    assert excess(agent, holler.value_iteration(env)) <= 1e-8
    assert share_of_optimal(agent, env) > 0.95


def test_the_papers_mancapi_overestimates():
    env = gym.make("holler/Maze-v0", size=12)
    agent = holler.ManCAPI(env, backups="interpolated", seed=0).learn(5000)
    assert excess(agent, holler.value_iteration(env)) > 1


@pytest.mark.parametrize(
    ("name", "args", "most"),
    [
        ("holler/Maze-v0", {"size": 20}, 400),
        ("holler/Maze-v0", {"size": 50}, 5000),
        ("holler/BabyToy-v0", {}, 2000),
    ],
)
def test_the_papers_tasks_take_few_steps(name, args, most):
    shares = []
    for seed in range(5):
        env = gym.make(name, **args, **({"layout_seed": seed} if args else {}))
        shares.append(share_of_optimal(holler.CAPI(env, seed=seed).learn(most), env))
    assert np.median(shares) >= 0.95


@pytest.mark.parametrize(
    ("name", "steps"), [("Taxi", 2000), ("CliffWalking", 1000), ("FrozenLake8x8", 8000)]
)
def test_gymnasiums_tasks_with_default_settings(name, steps):
    env = gym.make(max(key for key in gym.registry if key.startswith(f"{name}-v")))
    agent = holler.CAPI(env, seed=0).learn(steps)
    assert agent.model_calls > 0 and share_of_optimal(agent, env) >= 0.95


@pytest.mark.parametrize(
    ("kind", "args", "slip"),
    [
        (holler.CAPI, {"model": "learn"}, 0),
        (holler.CAPI, {"model": "learn", "learning_rate": 0.5}, 0.2),
        (holler.CAPI, {"retrieval": "compiled"}, 0),
        (holler.CAPI, {"online": True}, 0),
        (holler.ManCAPI, {}, 0),
        (holler.QLearning, {}, 0),
        (holler.QLearning, {}, 0.2),
    ],
)
def test_each_form_solves_a_small_maze(kind, args, slip):
    env = gym.make("holler/Maze-v0", size=7, slip=slip)
    assert (
        share_of_optimal(
            kind(env, seed=0, **args).learn(4000 if kind is holler.CAPI else 30_000), env
        )
        > 0.95
    )


def two_goals():
    rows = ["S" + "." * 11, "..B" + "." * 9, *["." * 12] * 9, "." * 11 + "G"]
    return gym.make("holler/Maze-v0", layout=rows, goals={"B": 10})


def chain():
    """Going back pays a little at once, and staying at the far end pays much more."""
    P = [[[(1, 0, 0.01, False)], [(1, min(s + 1, 9), 10 * (s == 9), False)]] for s in range(10)]
    env = TableEnv(P)
    env.initial_state_distrib = np.eye(10)[0]
    return TimeLimit(env, 20)


@pytest.mark.parametrize("model", [None, "learn"])
@pytest.mark.parametrize("make", [two_goals, chain])
def test_a_poor_reward_nearby_does_not_hide_a_rich_one(make, model):
    env = make()
    agent = holler.CAPI(env, model=model, seed=0).learn(4000)
    assert share_of_optimal(agent, env) > 0.99


def test_expeditions_end_once_all_is_tried_and_need_some_epsilon():
    agent = holler.CAPI(two_goals(), seed=0).learn(6000)
    assert agent.episode_returns[-50:].min() > 96
    assert holler.CAPI(two_goals(), epsilon=0, seed=0).learn(6000).episode_returns.max() < 10


def test_a_copy_goes_on_with_the_expedition():
    plain, copied = (holler.CAPI(two_goals(), seed=0) for _ in "ab")
    for _ in range(20):
        copied = copy.deepcopy(copied).learn(77)
    np.testing.assert_array_equal(copied.episode_returns, plain.learn(20 * 77).episode_returns)
    assert plain.episode_returns.max() > 10


def test_the_sealed_room_is_solved_on_both_sides():
    env = gym.make("holler/Maze-v0", **SEALED_ROOM)
    assert share_of_optimal(holler.CAPI(env, seed=0).learn(500), env) > 0.99


def test_only_the_online_form_learns_before_an_episode_ends():
    env = gym.make("holler/Maze-v0", layout="S......G")
    assert len(holler.CAPI(env, seed=0).learn(3).cases) == 0
    assert len(holler.CAPI(env, seed=0, online=True).learn(3).cases) == 3


@pytest.mark.parametrize("kind", [holler.CAPI, holler.ManCAPI, holler.QLearning])
def test_an_unreachable_goal_ends_at_the_budget(kind):
    env = gym.make("holler/Maze-v0", layout=["S..#G", "...#."])
    agent = kind(env, seed=0).learn(1000)
    assert agent.steps == 1000 and set(agent.episode_lengths) == {50}
    assert holler.value_iteration(env).greedy_return(agent) == pytest.approx(-5)
    with pytest.raises(ValueError, match="cannot reach the end"):
        holler.value_iteration(env, gamma=1)


@pytest.mark.parametrize(
    "make", [lambda: gym.make("FrozenLake-v1"), lambda: gym.make("holler/Maze-v0")]
)
def test_a_wrapper_hides_the_model(make):
    wrapped = TransformReward(make(), lambda reward: -reward)
    assert (
        holler.CAPI(wrapped).learn(50).model_calls == 0 < holler.CAPI(make()).learn(50).model_calls
    )
    with pytest.raises(ValueError, match="needs a model"):
        holler.value_iteration(wrapped)


def test_a_step_that_is_overridden_or_patched_hides_the_model():
    class Mirrored(FrozenLakeEnv):
        def step(self, action):
            return super().step(3 - action)

    patched = FrozenLakeEnv(is_slippery=False)
    patched.step = lambda action: FrozenLakeEnv.step(patched, 3 - action)
    for env in TimeLimit(Mirrored(is_slippery=False), 50), TimeLimit(patched, 50):
        assert holler.evaluate(holler.CAPI(env, seed=0).learn(1000), env, 1) == 1


@pytest.mark.parametrize("kind", [holler.CAPI, holler.QLearning])
def test_integers_too_large_to_tell_apart_are_refused(kind):
    agent = kind(observation_space=Discrete(2**62), action_space=Discrete(2))
    agent.observe(2**53 - 2, 1, 1.0, 2**53 - 1, True)
    with pytest.raises(ValueError, match=r"limit of 2\*\*53"):
        agent.act(2**53 + 1)


def test_q_learning_never_counts_on_a_masked_action():
    env = gym.make("holler/Maze-v0", layout="S..G", goals={"G": -1})
    q = holler.QLearning(env, gamma=1, seed=0).learn(2000).q_values([0, 0])
    assert q.tolist() == pytest.approx([-np.inf] * 3 + [-1.2])


def test_continuous_observations_are_refused():
    for kind in holler.CAPI, holler.ManCAPI, holler.QLearning:
        with pytest.raises(TypeError, match=r"states that repeat.*holler\.Agent"):
            kind("MountainCar-v0")


END = [(1.0, 1, 0.0, True)]


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ([(0.5, 0, 0, False), (0.4, 1, 0, False)], "sum to 0.9, not 1"),
        ([(1.5, 0, 0, False), (-0.5, 1, 0, False)], "probability 1.5"),
        ([(np.nan, 0, 0, False)], "probability nan"),
        ([(1, 7, 0, False)], r"next state, 7, is not in Discrete\(3\)"),
        ([(1, 0.5, 0, False)], "next state, 0.5, is not in"),
        ([(1, 0, np.inf, False)], "reward is inf"),
        ([(1, 0, False, -1.0)], "terminated must be"),
        ([(1, 0, 0)], "expected a list of"),
        (None, "expected a list of"),
    ],
)
def test_a_malformed_model_is_refused_naming_the_place(answer, words):
    P = [[END, [(1, 1, 0, False)]], [END, answer], [END, END]]
    spaces = {"observation_space": Discrete(3), "action_space": Discrete(2)}
    for attempt in (
        lambda: holler.CAPI(TableEnv(P)),
        lambda: holler.CAPI(model=P, **spaces),
        lambda: holler.CAPI(model=lambda s, a: P[s][a], **spaces).act(0),
    ):
        with pytest.raises(ValueError, match=f"state 1, action 1: .*{words}"):
            attempt()


def test_a_table_with_gaps_is_refused():
    spaces = {"observation_space": Discrete(3), "action_space": Discrete(2)}
    with pytest.raises(ValueError, match=r"state 0, action 1: .*goes on in state 2"):
        holler.CAPI(model={0: {0: END, 1: [(1, 2, 0, False)]}}, **spaces)
    with pytest.raises(ValueError, match="state 0 has the action 5"):
        holler.CAPI(model={0: {5: END}}, **spaces)
    with pytest.raises(ValueError, match="not one of this task's"):
        holler.CAPI(model={0: {0: END}}, **spaces).act(2)


def test_a_table_may_have_tuples_for_states_and_labels_for_actions():
    table = {(0, 0): {-1: [(1, (0, 1), -1, False)]}, (0, 1): {0: [(1, (1, 1), 5, True)]}}
    spaces = {"observation_space": MultiDiscrete([2, 2]), "action_space": Discrete(2, start=-1)}
    agent = holler.CAPI(model=table, **spaces)
    assert agent.q_values([0, 0]).tolist() == [4, -np.inf]
    assert agent.explain([0, 0]).cases[0].actions == [-1, 0]


def endless_line(obs, action):
    there = obs + (1 if action else -1)
    return [(1.0, there, -1.0, there[0] == 10)]


LINE = {"observation_space": Box(-np.inf, np.inf, (1,)), "action_space": Discrete(2)}


def test_a_function_with_endless_states_is_asked_only_nearby(tmp_path, monkeypatch):
    agent = holler.CAPI(model=endless_line, min_reward=-1, **LINE)
    assert agent.predict([0])[0] == 1 and agent.model_calls == 0
    agent.act([0])
    assert 0 < agent.model_calls < 100
    assert copy.deepcopy(agent).predict([500])[0] == 0

    agent.save(tmp_path / "line.holler")
    loaded = holler.load(tmp_path / "line.holler")
    assert loaded.predict([0])[0] == 1
    with pytest.raises(ValueError, match="use_model"):
        loaded.predict([500])
    loaded.use_model(endless_line)
    assert loaded.predict([500])[0] == 0

    with pytest.raises(ValueError, match="below min_reward"):
        holler.CAPI(model=endless_line, min_reward=0, **LINE).act([0])
    monkeypatch.setattr("holler.baselines.finite.case_based.MAX_SURVEYED", 200)
    with pytest.raises(ValueError, match="min_reward="):
        holler.CAPI(model=endless_line, **LINE).act([0])


def test_a_function_that_calls_its_own_agent_is_refused():
    agent = holler.CAPI(model=lambda obs, action: agent.predict(obs + 1), min_reward=-1, **LINE)
    with pytest.raises(ValueError):
        agent.predict([0])


@pytest.mark.parametrize(
    "args", [{}, {"model": "learn"}, {"retrieval": "compiled"}, {"online": True}, "function"]
)
@pytest.mark.parametrize("seed", [1, 4])
def test_predicting_explaining_and_copying_change_nothing(args, seed):
    env, gamma = random_task(seed)
    if args == "function":
        args = {"model": lambda s, a: env.unwrapped.P[s][a]}
    states = np.arange(env.observation_space.n)[::-1]
    plain, pestered = (
        holler.CAPI(copy.deepcopy(env), gamma=gamma, expansions=3, seed=0, **args) for _ in "ab"
    )
    for round_ in range(12):
        pestered.predict(states)
        pestered.explain(0)
        pestered = (copy.deepcopy(pestered) if round_ % 3 == 2 else pestered).learn(9)
        assert pestered.model_calls == plain.learn(9).model_calls
    np.testing.assert_array_equal(pestered.q_values(states), plain.q_values(states))


def test_a_loaded_agent_needs_no_env_and_refuses_another_maze(tmp_path):
    env, path = gym.make("holler/Maze-v0", size=9), tmp_path / "agent.holler"
    agent, states = holler.CAPI(env, seed=0).learn(60), holler.value_iteration(env).states
    agent.save(path)
    np.testing.assert_array_equal(holler.load(path).q_values(states), agent.q_values(states))
    with pytest.raises(ValueError, match="model is not the one"):
        holler.load(path, env=gym.make("holler/Maze-v0", size=9, layout_seed=1))
    with pytest.raises(ValueError, match="model is not the one"):
        agent.env = gym.make("holler/Maze-v0", size=9, layout_seed=1)


@pytest.mark.parametrize("args", [{}, {"model": "learn"}, {"retrieval": "compiled"}])
def test_fuzzed_files_are_refused_or_harmless(args, tmp_path):
    env, path = gym.make("holler/Maze-v0", size=4, slip=0.2), tmp_path / "agent.holler"
    holler.CAPI(env, seed=0, **args).learn(65).save(path)
    saved, rng, refused = archive.read(path), np.random.default_rng(0), 0
    names = [name for name, array in saved.arrays.items() if "agent." in name and array.size]
    for name in names * 2:
        array = saved.arrays[name].copy()
        value = rng.choice([-1, 0, 1, 3, 16, 2**31 - 1])
        array.flat[rng.integers(array.size, size=2)] = value.astype(array.dtype)
        archive.write(path, saved.kind, saved.header, {**saved.arrays, name: array})
        try:
            agent = holler.load(path)
            agent.ingest(holler.collect(env, steps=50, seed=0)).explain([1, 1])
        except ValueError:
            refused += 1
    assert 0 < refused < 2 * len(names)


@pytest.mark.skipif(sys.platform == "win32", reason="needs an interval timer")
def test_ctrl_c_stops_a_long_run_of_backups():
    env = gym.make("holler/Maze-v0", size=100, slip=0.2)
    agent = holler.CAPI(env, expansions=10_000, seed=0)
    cell = holler.value_iteration(env).states[0]
    for _ in range(999):
        agent.observe(cell, 1, 1.0, cell)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        with pytest.raises(KeyboardInterrupt):
            agent.observe(cell, 1, 1.0, cell, True)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert agent.steps == 999 and agent.learn(1).steps == 1000


def in_room(case):
    return case.state[0] < 6 and case.state[1] > 8


def test_projection_stays_out_of_the_sealed_room_and_manhattan_does_not():
    env = gym.make("holler/Maze-v0", **SEALED_ROOM)
    ours, theirs = (taught(kind, env).explain(QUERY) for kind in (holler.CAPI, holler.ManCAPI))
    assert sum(map(in_room, theirs.cases)) >= 3 and theirs.value < 50 and ours.value > 98
    assert ours.cases and not any(map(in_room, ours.cases))
    assert ours.value == pytest.approx(ours.cases[0].estimate)
    for case in ours.cases:
        walked, rewards = [env.reset(options={"state": QUERY})[0]], []
        for action in case.actions:
            obs, reward, *_ = env.step(action)
            walked.append(obs)
            rewards.append(reward)
        np.testing.assert_array_equal(walked, case.path)
        assert case.estimate == pytest.approx(sum(rewards) + case.value)
    nearest = np.sort(abs(taught(holler.ManCAPI, env).cases.states - QUERY).sum(axis=1))[:4]
    assert [case.distance for case in theirs.cases] == nearest.tolist()
    values = [case.value for case in theirs.cases]
    assert theirs.value == pytest.approx(np.average(values, weights=1 / nearest))

    axes = ours.draw(env, Figure().add_subplot())
    assert len(axes.lines) == 2 * len(ours.cases)
    with pytest.raises(TypeError, match="Maze"):
        ours.draw(gym.make("FrozenLake-v1"))
