"""The maze, its text maps, and Baby Toy."""

import collections
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import holler

ROOMS = ["S.*#.", ".#.#b", "..G#."]
TASKS = [
    ("holler/Maze-v0", {"size": 4, "slip": 0.3}),
    ("holler/Maze-v0", {"layout": ROOMS, "goals": {"B": 10}}),
    ("holler/BabyToy-v0", {}),
]
UP, DOWN, LEFT, RIGHT, CLOCKWISE, COUNTER_CLOCKWISE, PUSH = range(7)


def maze(layout, **more):
    return gym.make("holler/Maze-v0", layout=layout, **{"goals": {"B": 10}} | more).unwrapped


def step_from(env, state, action):
    env.reset(options={"state": state})
    obs, reward, terminated, _, _ = env.step(action)
    return obs.tolist(), reward, terminated


@pytest.mark.parametrize(("name", "args"), TASKS)
def test_gymnasium_accepts_it_and_a_copy_goes_on_alike(name, args):
    env = gym.make(name, render_mode="rgb_array", **args).unwrapped
    check_env(env)
    env.reset(seed=0)
    twin = pickle.loads(pickle.dumps(env))
    for action in np.random.default_rng(0).integers(env.action_space.n, size=300):
        obs = env.step(action)[0]
        assert obs in env.observation_space and np.array_equal(obs, twin.step(action)[0])


@pytest.mark.parametrize(("name", "args"), TASKS)
def test_the_vector_env_equals_single_ones(name, args):
    modes = "vector_entry_point", "sync"
    ours, theirs = (gym.make_vec(name, 3, vectorization_mode=mode, **args) for mode in modes)
    np.testing.assert_equal(ours.reset(seed=7), theirs.reset(seed=7))
    truncations = 0
    for actions in np.random.default_rng(0).integers(ours.single_action_space.n, size=(250, 3)):
        step = ours.step(actions % 2 * 2)  # up and left, which seldom ends an episode
        np.testing.assert_equal(step, theirs.step(actions % 2 * 2))
        truncations += step[3].sum()
    assert truncations


def test_a_random_maze_is_the_papers():
    env = gym.make("holler/Maze-v0", size=10, layout_seed=3)
    moves = [([r, c - 1], RIGHT) if c else ([r, 1], LEFT) for r in range(10) for c in range(10)]
    entered = [step_from(env, *move) for move in moves]
    assert collections.Counter(step[1:] for step in entered) == {
        (-0.1, False): 79,
        (-10, False): 20,
        (100, True): 1,
    }
    starts = {tuple(env.reset(seed=seed)[0]) for seed in range(1000)}
    assert starts == {tuple(cell) for cell, reward, _ in entered if reward == -0.1}
    assert env.spec.max_episode_steps == 100
    other = gym.make("holler/Maze-v0", size=10, layout_seed=4)
    assert [step_from(other, *move) for move in moves] != entered


def test_walls_masks_and_goals_of_a_map():
    env = maze(ROOMS)
    obs, info = env.reset(seed=0)
    assert obs.tolist() == [0, 0] and info["action_mask"].tolist() == [0, 1, 0, 1]
    assert step_from(env, [0, 1], DOWN) == ([0, 1], -0.1, False)
    assert step_from(env, [0, 1], RIGHT) == ([0, 2], -10, False)
    assert step_from(env, [1, 2], DOWN) == ([2, 2], 100, True)
    assert step_from(env, [0, 4], DOWN) == ([1, 4], 10, True)
    assert maze("S#G").reset()[1]["action_mask"].all()
    for state in [1, 1], [3, 0], [0.5, 0], [np.nan, 0]:
        with pytest.raises(ValueError, match="not one of this task's"):
            env.reset(options={"state": state})


def test_a_slip_veers_to_each_side_alike():
    env = maze(["...", ".S.", "..G"], slip=0.2)
    env.reset(seed=0)
    ends = collections.Counter(tuple(step_from(env, [1, 1], UP)[0]) for _ in range(3000))
    assert ends == pytest.approx({(0, 1): 2400, (1, 0): 300, (1, 2): 300}, abs=70)


def cells(env):
    return env._kinds.tolist(), env._rewards.tolist()


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("S.*#.\r\n.#.#b\r\n..G#.\r\n", "utf-8-sig"),
        ("\n\n   s.*#.  \n\n   .#.#B\n   ..g#.", "utf-16"),
        ("S.*#.\r # #b\r  G#.", "utf-8"),
        ("\tS.*#.\n\t.#.#b\n\t..G#.\n", "utf-8"),
        ("S . * # .\n. # . # b\n. . G # .", "utf-8"),
        (";;;;;;\n;S;.;*;#;.;\n;.;#;.;#;b;\n;.;.;G;#;.;", "cp1252"),
        ('"S"\t.\t*\t#\t.\n.\t#\t.\t#\tb\n.\t.\tG\t#\t.', "utf-16"),
    ],
)
def test_a_map_as_people_save_it(text, encoding, tmp_path):
    path = tmp_path / "rooms.txt"
    path.write_bytes(text.encode(encoding))
    assert cells(maze(path)) == cells(maze(str(path))) == cells(maze(text)) == cells(maze(ROOMS))


@pytest.mark.parametrize(
    "rows", [["S G", "# #"], ["S  ", "# #", "G  "], ["S#G", "   ", " * "], ["####", "#S G", "####"]]
)
def test_spaces_for_floor_give_the_maze_that_dots_give(rows):
    expected = cells(maze([row.replace(" ", ".") for row in rows]))
    indented = "".join(f"\n\n    {row}  " for row in rows)
    assert cells(maze(rows)) == cells(maze(indented)) == expected
    assert maze([f" {row} " for row in rows]).shape[1] == len(rows[0]) + 2


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ({"layout": "S..\n\n..\n..G"}, "line 3: the row has 2 cells, but line 1 has 3"),
        ({"layout": "S..\n..."}, "no goal"),
        ({"layout": "S..\n.?G"}, r"line 2, cell 2: '\?'"),
        ({"layout": "My maze\nS.....G"}, "line 1, cell 1: 'M'"),
        ({"layout": "S,.,G\n.,,."}, "line 2, cell 2"),
        ({"layout": "*G#"}, "no cell to start"),
        ({"layout": "\n \n"}, "empty"),
        ({"layout": "missing.txt"}, "no file has that name"),
        ({"layout": "G" + "." * 1000}, "limit of 1000"),
        ({"layout": "SG", "size": 4}, "either"),
        ({"layout": "SG", "goals": {"S": 1}}, "other than S"),
        ({"layout": "SG", "goals": {"g": 1, "G": 2}}, "twice"),
        ({"layout": "SG", "goals": {"G": np.nan}}, "finite"),
        ({"size": 1}, "size must be"),
        ({"size": 10**6}, "size must be"),
        ({"step_limit": 0}, "step_limit must be"),
        ({"slip": 1.5}, "slip must be"),
    ],
)
def test_a_malformed_maze_is_refused_naming_the_place(args, words):
    with pytest.raises(ValueError, match=words):
        gym.make("holler/Maze-v0", **args)


def test_fuzzed_maps_are_refused_or_work():
    rng, accepted = np.random.default_rng(0), 0
    for _ in range(400):
        text = list("\n".join(ROOMS))
        for place in rng.integers(len(text), size=rng.integers(1, 5)):
            text[place] = rng.choice([*"...###*GSb \n,\t\0é", ""])
        try:
            env = gym.make("holler/Maze-v0", layout="".join(text), goals={"B": -3}, slip=0.1)
        except ValueError as error:
            assert "the map" in str(error)
        else:
            accepted += 1
            assert holler.CAPI(env, seed=0).learn(30).steps == 30
    assert 40 < accepted < 360


def sprite(shape, turn):
    normals, distances = [
        ([90, 210, 330], [2.2] * 3),
        ([0, 90, 180, 270], [2.6] * 4),
        ([0, 90, 180, 270], [4.2, 1.45] * 2),
    ][shape]
    v, u = np.mgrid[-4:5, -4:5, 0:1][:2]
    angles = np.radians(np.add(normals, 30 * turn))
    return (u * np.cos(angles) + v * np.sin(angles) <= distances).all(axis=2)


def test_baby_toy_draws_and_turns_each_block():
    env, holes = gym.make("holler/BabyToy-v0").unwrapped, [(1, 1), (1, 14), (14, 8)]
    board = np.zeros((24, 24), bool)
    for shape, (row, column) in enumerate(holes):
        board[row : row + 9, column : column + 9] = sprite(shape, 0)
    for shape in range(3):
        env.reset(options={"state": [shape, 5, 6, 0]})
        for turn in range(1, 13):
            expected = board.copy()
            expected[5:14, 6:15] ^= sprite(shape, turn)
            np.testing.assert_array_equal(env.step(CLOCKWISE)[0], expected)
        for other, hole in enumerate(holes):
            fit = (100, True) if other == shape else (-10, False)
            assert step_from(env, [shape, *hole, 0], PUSH)[1:] == fit
            assert step_from(env, [shape, *hole, 1], PUSH)[1:] == (-10, False)


def test_baby_toy_masks_the_edges_and_has_distinct_bitmaps():
    env = gym.make("holler/BabyToy-v0")
    obs, info = env.reset(options={"state": [2, 0, 15, 0]})
    assert info["action_mask"].tolist() == [0, 1, 1, 0, 1, 1, 1]
    np.testing.assert_array_equal(env.step(UP)[0], obs)
    for action in DOWN, LEFT, COUNTER_CLOCKWISE:
        env.step(action)
    assert env.unwrapped.state.tolist() == [2, 1, 14, 5]
    assert len({bitmap.tobytes() for bitmap in holler.value_iteration(env).states}) == 3328
