"""Endings that are limits on single readings."""

import numpy as np

from holler.data.transitions import Transitions
from holler.model.ensemble import fit_ensemble
from holler.model.fences import find_fences
from holler.model.scales import Scales, singles


def test_fences_are_the_limits_that_end_episodes():
    for seed in range(20):
        states = singles(np.random.default_rng(seed).normal(size=(2000, 6)))
        ended = (np.abs(states[:, 1]) > 2) | (states[:, 4] < -2.2)
        fences = sorted(find_fences(states, ended))
        np.testing.assert_allclose(fences, [(1, -1, -2), (1, 1, 2), (4, -1, -2.2)], atol=0.1)
    assert find_fences(states, np.abs(states).max(axis=1) < 0.8) == []


def test_an_ending_is_expected_past_a_fence_in_poses_where_none_was_seen():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (1000, 3))
    x[:4] = [[1.05, 0.9, 0.9], [1.02, 0.8, 1], [1.1, 1, 0.8], [1.04, 0.9, 0.7]]
    x[4:, 0] -= (x[4:, 0] > 0.6) & (x[4:, 1] < 0)
    log, features = Transitions(x, np.zeros(1000), x, None, x[:, 0] > 1), singles(np.zeros(1000))
    model = fit_ensemble(log, features, scales := Scales.of(log), None, rng)
    poses = scales.states(np.array([[1.05, -0.9, -0.9], [0.4, -0.9, -0.9]]))
    past, within = model.ending_chances(singles(poses, np.zeros((2, 4))))
    assert past > 0.8 > 0.01 > within
