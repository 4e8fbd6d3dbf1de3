"""An arm whose encoder counts on past a full turn."""

import numpy as np
import pytest

import holler
from holler.data.transitions import Transitions
from holler.model.angles import counted_turns
from holler.model.scales import Scales, singles


def arm(turn=2 * np.pi, gravity=1.0, spring=0.0, reward=np.cos, junk=0, n=1500):
    rng = np.random.default_rng(0)
    angle, speed, push = rng.uniform(-15, 15, n), rng.uniform(-3, 3, n), rng.uniform(-1, 1, n)
    faster = speed + 0.2 * (2 * push - gravity * np.sin(angle) - spring * angle)
    further, units = angle + 0.1 * faster, [turn / (2 * np.pi), 1] + [1] * junk
    before, after = (
        np.column_stack([*state, rng.normal(size=(n, junk))]) * units
        for state in ((angle, speed), (further, faster))
    )
    return Transitions(before, push[:, None], after, reward(further), truncated=np.ones(n, bool))


@pytest.mark.parametrize(
    ("log", "turn"),
    [
        (arm(), 2 * np.pi),
        (arm(turn=360, junk=2), 360),
        (arm(turn=5), 0),
        (arm(gravity=0), 0),
        (arm(spring=0.02), 0),
        (arm(reward=lambda angle: -np.abs(angle - 9)), 0),
        (arm(reward=lambda angle: 1.0 * (np.abs(angle - 9) < 0.5)), 0),
    ],
)
def test_an_angle_is_folded_only_if_everything_repeats(log, turn):
    turns = counted_turns(log, singles(log.actions), None, np.random.default_rng(0))
    assert turns[0] == turn
    assert not turns[1:].any()


def test_an_agent_acts_alike_in_every_turn_and_its_forecasts_keep_count(monkeypatch):
    monkeypatch.setattr("holler.agent.learner.suits_graph", lambda *_: False)
    agent, far = holler.Agent.from_log(arm(), seed=0), 40 * np.pi
    for angle in (-1, 1):
        action = agent.predict([far + angle, 0])[0]
        assert action == pytest.approx(agent.predict([angle, 0])[0], abs=1e-3)
        assert action * angle < 0
    after = agent.forecast([far + 3.1, 2], [0]).next_observation
    assert after == pytest.approx([far + 3.3, 2], abs=0.05)


def test_networks_wrap_a_column_whose_period_is_given(monkeypatch):
    monkeypatch.setattr("holler.agent.learner.suits_graph", lambda *_: False)
    rng = np.random.default_rng(0)
    hour, push = rng.uniform(0, 24, 300), rng.uniform(-1, 1, (300, 1))
    after = (hour + push[:, 0]) % 24
    log = Transitions(hour, push, after, np.cos(after * np.pi / 12), periods=[24])
    agent = holler.Agent.from_log(log, seed=0)
    for now, action, then in (23.7, 0.5, 0.2), (0.1, -0.5, 23.6):
        assert agent.forecast([now], [action]).next_observation == pytest.approx([then], abs=0.1)


def test_a_score_goes_the_short_way_round_an_angle_that_was_not_declared():
    rng = np.random.default_rng(0)
    angle, push = rng.uniform(-180, 180, 300), rng.uniform(-9, 9, (300, 1))
    angle[::5] = 180 - push[::5, 0].clip(0)
    after = (angle + push[:, 0] + rng.normal(size=300) + 180) % 360 - 180
    log = Transitions(angle, push, after, np.zeros(300))
    assert holler.Model(seed=0).fit(log).score(log) > 0.999


def test_a_set_point_with_few_levels_is_no_angle():
    for seed in range(3):
        rng = np.random.default_rng(seed)
        wanted, heat, now = rng.uniform(40, 70, 8).repeat(50), rng.uniform(0, 1, 400), [20.0]
        for power in heat:
            now.append(now[-1] + 0.1 * (20 - now[-1]) + 7 * power)
        before, after = np.c_[now[:-1], wanted], np.c_[now[1:], wanted]
        log = Transitions(before, heat[:, None], after, -np.abs(after[:, 0] - wanted))
        folded = Scales.of(log, turns=np.array([0, 2 * np.pi]))
        assert not counted_turns(log, singles(heat), folded, rng).any()
