"""Small plants with a known law, learned from a log alone."""

import numpy as np
import pytest

import holler
from holler.agent.dead_time import dead_time
from holler.metric.columns import relevance
from holler.model.excitation import require_excitation
from holler.model.kinks import fit_kinks, value_of_kinks


def logged(step, start, actions, length=None, see=lambda states: states):
    """``step(state, action)`` gives the next state and the reward. Episodes have this length."""
    rows = []
    for t, action in enumerate(actions):
        if t % (length or len(actions)) == 0:
            state = np.array(start(), float, ndmin=1)
        after, reward = step(state, action)
        rows.append((state, state := np.array(after, float, ndmin=1), reward))
    before, after, rewards = map(np.array, zip(*rows, strict=True))
    return holler.Transitions(see(before), actions, see(after), rewards)


def held(rng, count, steps, width=1):
    return rng.uniform(-1, 1, (count // steps, width)).repeat(steps, axis=0)


def test_kinks_are_found_exactly_and_only_where_there_are_some():
    def reward(x):
        return -np.abs(x[:, 0] - 0.7 * x[:, 1] + 0.2) - 2 * np.maximum(x[:, 2] - 0.3, 0)

    seen, far = np.random.default_rng(0).uniform(-1, 1, (2, 400, 3)) * [[[1]], [[3]]]
    rest = reward(far) - value_of_kinks(fit_kinks(seen, reward(seen)), far)
    np.testing.assert_allclose(rest, 0.3 - far[:, 2], atol=1e-3)
    assert not len(fit_kinks(seen, seen[:, 0] * seen[:, 1] - seen[:, 2] ** 2))


def test_set_points_between_the_few_that_were_logged_are_held():
    def step(x, u):
        heated = 0.9 * x[0] + 0.2 * u[0]
        return [heated, x[1]], -abs(heated - x[1])

    rng, targets = np.random.default_rng(0), iter([-0.9, -0.8, -0.7, 0.7, 0.8, 0.9])
    log = logged(step, lambda: [0, next(targets)], held(rng, 600, 10), 100)
    agent = holler.Agent.from_log(log, gamma=0.95, seed=0)
    for target in (-0.3, 0.0, 0.4):
        assert agent.forecast([0.1, target], [0.0]).reward == pytest.approx(
            -abs(0.09 - target), abs=0.005
        )
        x = [0.8, target]
        for _ in range(20):
            x = step(x, agent.predict(x)[0])[0]
        assert x[0] == pytest.approx(target, abs=0.06)


def test_an_error_larger_than_any_logged_is_known_to_cost_more():
    rng = np.random.default_rng(0)
    targets, errors, u = rng.uniform(-1, 1, (3, 400, 1))
    now = np.hstack([targets + 0.2 * errors, targets])
    after = now + u * [0.05, 0]
    log = holler.Transitions(now, u, after, -np.abs(after[:, 0] - after[:, 1]))
    forecast = holler.Agent.from_log(log, gamma=0.9, seed=0).forecast([-0.5, 0.5], [0.0])
    assert forecast.reward == pytest.approx(-1, abs=0.02)


def test_a_start_far_outside_the_log_heads_for_it():
    rng = np.random.default_rng(0)
    log = logged(
        lambda x, u: (0.8 * x + 0.1 * u, np.cos(12 * x[0])), lambda: 0, held(rng, 300, 3) + 2
    )[30:]
    agent = holler.Agent.from_log(log, seed=0)
    assert agent.predict([0.0])[0] > 2.8 and agent.predict([2.0])[0] < 1.2


def test_a_slow_plant_is_seen_to_move_through_a_coarse_sensor():
    actions = held(np.random.default_rng(0), 1500, 50)
    log = logged(lambda x, u: (x + 0.1 * u, -abs(x[0])), lambda: 0, actions, see=np.round)
    agent = holler.Agent.from_log(log, seed=0)
    assert agent.forecast([0.0], [0.9]).next_observation[0] == pytest.approx(0.09, abs=0.03)


def test_an_actuator_is_driven_past_its_dead_band():
    def step(x, u):
        return (after := x + 0.3 * np.sign(u) * np.maximum(abs(u) - 0.7, 0)), -abs(after[0])

    rng = np.random.default_rng(0)
    log = logged(step, lambda: rng.uniform(-1, 1), rng.uniform(-1, 1, (800, 1)), 50)
    places = np.r_[-0.8:-0.1:30j, 0.1:0.8:30j][:, None]
    pushes = holler.Agent.from_log(log, gamma=0.98, seed=0).predict(places)[0]
    assert (-np.sign(places) * pushes > 0.9).all()


def test_an_empty_store_earns_nothing_by_selling():
    def step(x, u):
        level = np.clip(x[0] + 0.3 * u[0], 0, 1)
        return [level, x[1]], (x[0] - level) * x[1]

    rng = np.random.default_rng(0)
    log = logged(step, lambda: rng.uniform([0, 1], [1, 3]), rng.uniform(-1, 1, (600, 1)), 10)
    agent = holler.Agent.from_log(log, seed=0)
    for level, price in [(0.0, 2.8), (0.1, 1.5), (0.2, 2.0)]:
        assert agent.forecast([level, price], [-1.0]).reward == pytest.approx(
            level * price, abs=0.01
        )


def test_an_empty_stock_is_known_to_lose_sales_under_random_demand():
    def step(x, order):
        stock = min(x[0] + order, 20)
        left = max(stock - rng.poisson(2.5), 0)
        return left, 3 * (stock - left) - order

    rng = np.random.default_rng(0)
    log = logged(step, lambda: rng.integers(20), rng.integers(6, size=1500), 30)
    empty = holler.Agent.from_log(log, seed=0).forecast([0.0], 0)
    assert abs(empty.next_observation[0]) < 0.7 and abs(empty.reward) < 2


def test_a_clock_stays_if_it_sets_a_deadline():
    rng = np.random.default_rng(0)
    pushes = rng.uniform(-1, 1, (600, 1))
    log = logged(
        lambda x, u: ([x[0] + 0.1 * u[0], x[1] + 1], 0), lambda: [rng.normal(), 0], pushes, 20
    )
    miss, late = np.abs(log.next_observations[:, 0]), log.next_observations[:, 1] == 20
    for penalty, kept in [(0, [0]), (10, [0, 1])]:
        rewards = -miss * (1 + penalty * late)
        paid = holler.Transitions(log.observations, pushes, log.next_observations, rewards, late)
        assert relevance(paid).kept.tolist() == kept


def delayed(delay, law, noise=0.05):
    """A lag with a noisy sensor. ``law(t, reading)`` gives the action."""
    errors = np.random.default_rng(1).normal(0, noise, 801)
    x, u = np.zeros((2, 801))
    for t in range(800):
        u[t] = law(t, x[t] + errors[t])
        x[t + 1] = 0.9 * x[t] + 0.2 * u[t - delay] * (t >= delay)
    seen = (x + errors)[:, None]
    return holler.Transitions(seen[:-1], u[:-1, None], seen[1:], -np.abs(x[1:]))


@pytest.mark.parametrize("delay", [0, 3, 7, 15])
@pytest.mark.parametrize("feedback", [0, 0.3])
def test_dead_time_is_seen_through_noise_and_feedback(delay, feedback):
    steps = held(np.random.default_rng(0), 800, 20)[:, 0]
    log = delayed(delay, lambda t, reading: steps[t] - feedback * reading)
    assert dead_time(log, log.actions) == delay
    idle = np.random.default_rng(2).normal(size=(800, 1))
    assert dead_time(log, np.hstack([idle, log.actions])) == delay


def test_an_agent_remembers_its_actions_for_a_noisy_dead_time():
    steps = held(np.random.default_rng(0), 800, 20)[:, 0]
    log = delayed(3, lambda t, reading: steps[t])[:300]
    assert holler.Agent.from_log(log, gamma=0.9, seed=0).memory.actions == 3


def test_a_dither_counts_though_it_shows_only_after_a_dead_time():
    rng = np.random.default_rng(0)
    log = delayed(4, lambda t, reading: rng.uniform(-0.1, 0.1) - 1.9 * reading, noise=0.002)
    require_excitation(log, [0])
    with pytest.raises(holler.InsufficientData, match="feedback"):
        require_excitation(delayed(4, lambda t, reading: -1.7 * reading), [0])


def test_set_points_are_held_across_a_dead_time():
    def run(law, targets):
        x, u, state = np.zeros(len(targets) + 1), np.zeros(len(targets)), None
        for t, target in enumerate(targets):
            u[t], state = law(np.array([x[t], target]), state)
            x[t + 1] = 0.95 * x[t] + 0.1 * u[t - 4] * (t >= 4)
        return x, u

    rng = np.random.default_rng(0)
    targets = held(rng, 800, 50)[:, 0]
    x, u = run(lambda o, _: (0.5 * (2 * o[1] - o[0]) + rng.uniform(-0.4, 0.4), None), targets)
    seen = np.c_[x, np.append(targets, targets[-1])]
    log = holler.Transitions(seen[:-1], u[:, None], seen[1:], -np.abs(x[1:] - targets))
    agent = holler.Agent.from_log(log, gamma=0.98, seed=0)

    def policy(obs, state):
        action, state = agent.predict(obs, state)
        return action[0], state

    for target in (-0.5, 0.1, 0.5):
        assert np.abs(run(policy, np.full(50, target))[0][25:] - target).mean() < 0.08


@pytest.mark.parametrize("on_graph", [True, False])
def test_noise_keeps_a_policy_back_from_a_cliff(on_graph, monkeypatch):
    monkeypatch.setattr("holler.agent.learner.suits_graph", lambda *_: on_graph)
    rng = np.random.default_rng(0)
    x, u = rng.uniform(0.3, 1, (1000, 1)), rng.uniform(-1, 1, (1000, 1))
    after = x + 0.1 * u + rng.normal(0, 0.04, x.shape)
    fell = after[:, 0] > 1
    log = holler.Transitions(x, u, after, np.where(fell, -50, after[:, 0]), fell)
    agent = holler.Agent.from_log(log, gamma=0.98, seed=0)
    assert 0.08 < agent.forecast([0.96], [0.0]).termination < 0.3  # truly 0.16
    assert agent.predict([0.96])[0] < 0 < agent.predict([0.7])[0]
