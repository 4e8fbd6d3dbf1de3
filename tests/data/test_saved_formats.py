"""Files that a release has stored open, whole, in every later one."""

import hashlib
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import holler
from holler.data import archive
from holler.data.versions import Format

SAMPLES = [
    pytest.param(index.parent / f"{name}.holler", expected, id=f"{index.parent.name}/{name}")
    for index in sorted(Path(__file__).parents[1].glob("samples/saved-*/expected.json"))
    for name, expected in json.loads(index.read_text()).items()
]


def assert_whole(agent, expected):
    """An Agent's plan is a cache, so only its return is held to what it was."""
    log = agent.experience
    parts = log.observations, log.actions, log.next_observations, log.rewards
    rows = np.column_stack([*parts, log.terminated, log.truncated]).astype("<f8")
    assert hashlib.sha256(rows.tobytes()).hexdigest() == expected["experience"]
    assert (agent._settings()["gamma"], agent.seed) == (expected["gamma"], expected["seed"])
    score = holler.evaluate(agent, expected["task"], 20).mean()
    assert score >= expected["score"] - 0.1 * abs(expected["score"])


@pytest.mark.parametrize(("path", "expected"), SAMPLES)
def test_a_stored_file_holds_what_it_held(path, expected):
    if "matrix" in expected:
        np.testing.assert_allclose(holler.load(path).get_mahalanobis_matrix(), expected["matrix"])
        return
    agent = holler.load(path, env=expected["task"])
    assert agent.episode_returns.tolist() == expected["returns"]
    if isinstance(agent, holler.Agent):
        assert_whole(agent, expected)
    else:
        np.testing.assert_allclose(agent.q_values(expected["obs"]), expected["q"], rtol=1e-6)
    assert agent.learn(30).steps == expected["steps"] + 30


def test_each_kind_has_a_version_of_its_own_and_migrates(tmp_path, monkeypatch):
    old, new, other = (tmp_path / name for name in ("old", "new", "other"))
    holler.Sarsa("MountainCar-v0", seed=1).save(old)

    def double_seed(header, arrays):
        header["seed"] *= 2

    def raise_seed(header, arrays):
        header["seed"] += 5

    with monkeypatch.context() as later:
        later.setattr(holler.Sarsa, "_format", Format(double_seed, raise_seed), raising=False)
        holler.load(old).save(new)
        assert holler.load(new).seed == 7  # in order, and once each
        holler.QLearning("FrozenLake-v1").save(other)
    assert archive.read(other).header["format"] == 1
    with pytest.raises(ValueError, match=r"newer holler, in Sarsa format 3; .* reads format 1"):
        holler.load(new)


@pytest.mark.parametrize("kind", ["KDTree", "load", "envs", "__class__", "BaseAgent", "Trial", ""])
def test_a_kind_selects_only_a_class_that_saves(tmp_path, kind):
    archive.write(tmp_path / "a", kind, {}, {})
    with pytest.raises(ValueError, match="load does not open"):
        holler.load(tmp_path / "a")


def test_a_baseline_loads_without_scikit_learn(tmp_path):
    holler.Sarsa("MountainCar-v0").save(tmp_path / "a")
    script = "import sys, holler; holler.load('a'); assert 'sklearn' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@pytest.mark.parametrize("name", ["agent-solved", "agent-box"])
def test_an_agent_without_its_plan_plans_again(name, tmp_path):
    folder = Path(__file__).parents[1] / "samples" / "saved-1"
    holler.load(folder / f"{name}.holler").save(path := tmp_path / "agent.holler")
    kind, header, arrays = archive.read(path)
    kept = {name: array for name, array in arrays.items() if not name.startswith("agent.plan.")}
    assert len(kept) < len(arrays)
    archive.write(path, kind, header, kept)
    assert_whole(holler.load(path), json.loads((folder / "expected.json").read_text())[name])
