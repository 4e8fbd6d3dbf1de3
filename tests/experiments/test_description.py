import copy
import functools
import random
import re
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from toy_experiment import Corridor, Walker, describe

import holler
from holler.experiments import fingerprint
from holler.experiments.description import select
from holler.experiments.fingerprint import Fingerprint
from holler.experiments.runner import Experiment
from holler.experiments.trainee import Adapter

FILE = """\
title = "Größe"
trials = 2
steps = 100

[evaluation]
every = 10

[tasks.short]
env = "toy_experiment:Corridor"
grid.length = [2, 3]
per_trial.tag = { uniform = [0, 1] }

[tasks.CartPole-v1]
episodes = 7

[agents.walker]
class = "toy_experiment:Walker"
grid.right = [0.5, 0.9]
tasks.CartPole-v1 = { args.right = 0.1, trials = 3, evaluation.episodes = 2 }
"""


def expand(description, trials=None, seed=None):
    return Experiment.of(description, trials, seed).cells


def plan(tmp_path, data):
    (path := tmp_path / "x.toml").write_bytes(data if isinstance(data, bytes) else data.encode())
    return Experiment.of(path, None, None)


def test_grids_and_layers(tmp_path):
    cells = plan(tmp_path, FILE).cells
    assert [(c.task, c.agent, c.trials) for c in cells] == [
        ("short length=2", "walker right=0.5", 2),
        ("short length=2", "walker right=0.9", 2),
        ("short length=3", "walker right=0.5", 2),
        ("short length=3", "walker right=0.9", 2),
        ("CartPole-v1", "walker", 3),
    ]
    assert len({cell.key for cell in cells}) == 5
    last = cells[-1].setup
    assert (last["episodes"], "steps" in last, last["args"]) == (7, False, {"right": 0.1})
    assert last["evaluation"] == {"every": 10, "episodes": 2}
    assert select(cells, ["short"], ["walker right=0.9"]) == [cells[1], cells[3]]
    with pytest.raises(ValueError, match="unknown agent 'wlaker'; did you mean 'walker'"):
        select(cells, [], ["wlaker"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_a_file_saved_elsewhere_reads_the_same(tmp_path, encoding, newline):
    saved = plan(tmp_path, FILE.replace("\n", newline).encode(encoding))
    assert saved.manifest() == plan(tmp_path, FILE).manifest()


def test_letter_case_changes_nothing(tmp_path):
    typed = FILE.replace("episodes = 7", 'episodes = 7\nenv = "cartpole-V1"')
    for word in ("title", "steps", "[evaluation]", "[agents.", "length", "tasks.CartPole-v1 ="):
        typed = typed.replace(word, word.upper())
    found = plan(tmp_path, typed.replace("per_trial", "per-trial"))
    assert [cell.key for cell in found.cells] == [cell.key for cell in plan(tmp_path, FILE).cells]
    assert found.title == "Größe"
    assert select(found.cells, ["cartpole-v1"], ["Walker"]) == found.cells[-1:]


def test_tasks_and_agents_may_be_lists_of_names():
    cells = expand({"steps": 9, "tasks": ["CartPole-v1"], "agents": ["sarsa", "holler:Sarsa"]})
    assert [cell.agent for cell in cells] == ["sarsa", "holler:Sarsa"]
    assert cells[0].key == cells[1].key


@pytest.mark.parametrize("values", [[[0] * 20 + [1], [0] * 20 + [2]], [lambda: 1, lambda: 2]])
def test_grid_values_that_read_alike_are_numbered(values):
    description = describe()
    description["agents"]["walker"]["grid"] = {"right": values}
    assert [cell.agent for cell in expand(description)] == ["walker right=#1", "walker right=#2"]


def test_a_users_agent_gets_copies_of_observations():
    class Reusing(Corridor):
        shared = np.zeros(2)

        def step(self, action):
            self.shared[:], *rest = super().step(action)
            return self.shared, *rest

    seen = []
    adapter = Adapter(lambda env: Walker(env, 0), Reusing(length=9), seed=0)
    adapter.agent.observe = lambda obs, action, reward, next_obs, *_: seen.append((obs, next_obs))
    adapter.learn(3)
    assert [(obs[1], next_obs[1]) for obs, next_obs in seen] == [(0, 1), (1, 2), (2, 3)]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("trials = 2", "seeds = 2", "unknown key 'seeds'; did you mean 'trials'?"),
        ("trials = 2", "trials = 2\nTrials = 3", "trials is given twice"),
        ("episodes = 7", "seed = 7", "tasks.CartPole-v1: 'seed' belongs at the top"),
        ("grid.right", "right", "(an argument is written args.right)"),
        ("[tasks.CartPole-v1]", "[tasks.a/b]", "in '[tasks.a/b]'; put a name with / or : in"),
        ("every = 10", "until = 10", "evaluation.until needs evaluation.every"),
        ("toy_experiment:Walker", "toy_experiment.py:Walker", "is a file; name its module"),
        ("episodes = 7", 'env = "toy_experiment:Walker"', "factory(), which fails: missing"),
        ("episodes = 7", 'record = "os:getcwd"', "called as function(agent, env), which fails"),
        ("trials = 2", "Trails = 2", "unknown key 'Trails'; did you mean 'trials'?"),
        ("every", "evry", "evaluation: unknown key 'evry'; did you mean 'every'?"),
        ("trials = 2", "trials = 2.5", "trials must be a whole number, 1 or more, not 2.5"),
        ("trials = 2", "trials = 1000000", "the limit is 200,000"),
        ("steps = 100", "", "give one budget"),
        ("steps = 100", "steps = 100\nepisodes = 3", "give one budget"),
        ("toy_experiment:Walker", "FitedRmax", "did you mean 'FittedRMax'?"),
        ("toy_experiment:Walker", "toy_experiment:Waker", "did you mean 'Walker'?"),
        ("toy_experiment:Walker", "toy_experimnet:Walker", "No module named 'toy_experimnet'"),
        ("toy_experiment:Corridor", "MountainCar-v7", "did you mean 'MountainCar-v0'?"),
        ("grid.right", "grid.rihgt", "unknown argument 'rihgt'; did you mean 'right'?"),
        ("grid.length", "grid.lenght", "unknown argument 'lenght'; did you mean 'length'?"),
        ("episodes = 7", 'env = "holler/CartPole-v1"\nargs.gravty = 1', "did you mean 'gravity'?"),
        ("grid.right", "grid.seed", "argument 'seed' is set by the runner"),
        ("[0.5, 0.9]", "[0.5, 0.5]", "'walker right=0.5' on 'short length=2' is described twice"),
        ("[0.5, 0.9]", "[]", "must be a list of values"),
        ("[0, 1]", "[1, 0]", 'per_trial.tag must be "seed" or { uniform'),
        ("tasks.CartPole-v1 =", "tasks.CartPole =", "did you mean 'CartPole-v1'?"),
        ("[2, 3]", "[2; 3]", "not valid TOML: Unclosed array (at line 10"),
        ("[2, 3]", "[" * 5000 + "]" * 5000, "nested too deeply"),
        ("[tasks.short]", '[tasks."a\\nb"]', "must be one line of text"),
    ],
    ids=lambda value: value[:30],
)
def test_mistakes_are_named(tmp_path, old, new, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        plan(tmp_path, FILE.replace(old, new))


def test_an_agent_must_take_a_seed():
    with pytest.raises(ValueError, match=r"made as Class\(env, seed=...\), which fails"):
        expand(describe() | {"agents": {"a": {"class": lambda env: None}}})


def test_a_huge_grid_is_refused_before_it_is_expanded():
    description = describe()
    description["agents"]["walker"]["grid"] = dict.fromkeys("abcdefghij", range(100))
    with pytest.raises(ValueError, match="over 10,000 pairs"):
        expand(description)


def test_a_mangled_file_is_read_or_refused(tmp_path):
    rng = random.Random(0)
    values = ["0", "-1", "nan", "1e999", "true", '""', '":"', "[]", "[[1]]", "{}", "2020-01-01"]
    refused = 0
    for _ in range(300):
        lines = FILE.splitlines()
        at = rng.randrange(len(lines))
        line, cut = lines[at], rng.randrange(len(lines[at]) + 1)
        lines[at] = rng.choice(
            [
                f"{line.rpartition('=')[0]}= {rng.choice(values)}",
                line[:cut] + chr(rng.randrange(300)) + line[cut + 1 :],
                rng.choice(lines),
            ]
        )
        try:
            plan(tmp_path, "\n".join(lines))
        except ValueError as error:
            refused += 1
            assert "x.toml: " in str(error)
    assert 100 < refused < 300


def test_only_what_changes_a_trial_changes_its_key():
    def key(description, **overrides):
        return expand(description, **overrides)[0].key

    base = describe(right=0.5, diary=None)
    renamed = base | {"title": "x", "agents": {"other": base["agents"]["walker"]}}
    assert key(base) == key(renamed) == key(base, trials=9) == key(describe(diary=None, right=0.5))
    assert key(base) == key(base | {"episodes": 6.0})
    longer = copy.deepcopy(base)
    longer["tasks"]["corridor"]["env"] = functools.partial(Corridor, 4)
    changed = [describe(right=0.6, diary=None), base | {"episodes": 7}, base | {"seed": 1}, longer]
    assert len({key(base), *map(key, changed)}) == 5


def test_a_users_code_counts_by_what_it_does():
    def digest(source):
        namespace = {"__name__": "__main__", "np": np, "Walker": Walker}
        exec(source, namespace)
        return Fingerprint(namespace["Mine"]).digest

    source = (
        "RATE = np.array([0.1])\n"
        "rng = np.random.default_rng()\n"
        "def helper(scale): return lambda: scale * RATE + rng.random()\n"
        "class Mine(Walker):\n"
        "    step = staticmethod(helper(2))\n"
        "    def act(self, obs, bias=0): return super().act(obs) + 1\n"
    )
    assert digest(source) == digest(f"# a comment\nUNUSED = 1\n{source}")
    edits = [("0.1", "0.2"), ("helper(2)", "helper(3)"), ("+ 1", "- 1"), ("bias=0", "bias=1")]
    assert len({digest(source), *(digest(source.replace(*edit)) for edit in edits)}) == 5


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[2].glob("examples/*.toml")), ids=lambda path: path.name
)
def test_the_examples_are_valid(path):
    assert len(Experiment.of(path, None, None).cells) > 1


def test_sampling_a_space_leaves_the_digest_as_it_was():
    def digest(space):
        return expand(describe(right=space))[0].key

    space = gym.spaces.Dict(push=gym.spaces.Discrete(2))
    before = digest(space)
    space.sample()
    assert digest(space) == before
    assert digest(gym.spaces.Dict(push=gym.spaces.Discrete(3))) != before


def test_a_dict_is_read_as_a_file_is():
    description = {"Title": "Mine", "steps": 5, "agents": ["CAPI"]}
    assert Experiment.of(description | {"tasks": ["holler/Maze-v0"]}, 1, 0).title == "Mine"
    with pytest.raises(ValueError, match="unknown argument 'sise'; did you mean 'size'"):
        Experiment.of(description | {"tasks": {"holler/Maze-v0": {"args": {"sise": 5}}}}, 1, 0)


def test_hollers_classes_go_by_their_public_names(monkeypatch):
    description = {"steps": 5, "tasks": ["holler/Maze-v0"], "agents": ["Sarsa"]}
    (cell,) = expand(description)
    maze = cell.setup["env"].entry_point
    assert fingerprint.describe([holler.Sarsa, maze]) == ["holler:Sarsa", "holler.envs:make_maze"]
    monkeypatch.setattr(holler.Sarsa, "__module__", "holler.baselines")
    monkeypatch.setattr(maze, "__module__", holler.envs.Messy.__module__)
    monkeypatch.setattr(gym.registry["holler/Maze-v0"], "vector_entry_point", "moved:MazeVector")
    assert expand(description)[0].key == cell.key
