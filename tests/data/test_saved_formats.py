"""Files that a release has stored open, whole, in every later one."""

import json
from pathlib import Path

import numpy as np
import pytest

import holler

SAMPLES = [
    pytest.param(index.parent / f"{name}.holler", expected, id=f"{index.parent.name}/{name}")
    for index in sorted(Path(__file__).parents[1].glob("samples/saved-*/expected.json"))
    for name, expected in json.loads(index.read_text()).items()
]


@pytest.mark.parametrize(("path", "expected"), SAMPLES)
def test_a_stored_file_holds_what_it_held(path, expected):
    if "matrix" in expected:
        np.testing.assert_allclose(holler.load(path).get_mahalanobis_matrix(), expected["matrix"])
        return
    agent = holler.load(path, env=expected["task"])
    assert agent.episode_returns.tolist() == expected["returns"]
    np.testing.assert_allclose(agent.q_values(expected["obs"]), expected["q"], rtol=1e-6)
    assert agent.learn(30).steps == expected["steps"] + 30
