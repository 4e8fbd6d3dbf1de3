"""What each sensor helps to predict, where the equations are known."""

import numpy as np
import pytest

import holler
from holler.metric.uses import uses


def test_cart_pole_has_the_links_of_its_equations():
    found = uses(holler.collect("holler/CartPole-v1", steps=2000, seed=5), range(4))
    # Each speed moves its position. The angle speeds the pole up, and ends the episode.
    assert np.argwhere(found > 0.2).tolist() == [[1, 0], [2, 3], [2, 5], [3, 2]]


@pytest.mark.parametrize("unit", [1, 1e-90, 1e90])
def test_a_share_is_that_of_the_variance_which_the_sensor_explains(unit):
    rng = np.random.default_rng(5)
    load, other, noise, actions = rng.normal(size=(4, 3001))
    drift = rng.normal(size=3001).cumsum()
    level = np.append(0, (actions + 2 * load + noise)[:-1].cumsum())
    seen = unit * np.column_stack([level, load, other, drift])
    log = holler.Transitions(seen[:-1], actions[:-1, None], seen[1:], unit * (load * other)[:-1])
    found = uses(log, range(4))
    assert found[:, 0] == pytest.approx([0, 4 / (4 + 1), 0, 0], abs=0.02)
    assert found[:, 4] == pytest.approx([0, 1, 1, 0], abs=0.01)
