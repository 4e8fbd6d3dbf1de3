"""Plans that learn a policy in the model, on a point that is to be steered to 0."""

import numpy as np
import pytest

from holler.agent.objectives import learn_reward
from holler.agent.planners.policy import PolicyPlanner
from holler.agent.planners.policy_saving import exchange_policy_plan
from holler.agent.planners.race import Race
from holler.agent.planners.starts import unseen_starts
from holler.data.stored import Exchange
from holler.data.transitions import Transitions
from holler.model.scales import ActionScales, Scales, singles

AMOUNTS = ActionScales(np.array([5.0]), np.array([2.0]))
LABELS = ActionScales(labels=np.array([3, 2]))


def steered(actions, n=300):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (n, 1))
    if actions is AMOUNTS:
        u = rng.uniform(3, 7, (n, 1))
        after, extra = x + 0.1 * (u - 5), 0
    else:
        u = rng.integers([3, 2], size=(n, 2)).astype(float)
        after, extra = x + 0.1 * (u[:, :1] - 1), 0.2 * u[:, 1]
    return Transitions(x, u, after, extra - np.abs(after[:, 0]))


def saved(plan, planner):
    exchange_policy_plan(io := Exchange(), plan, planner, 1)
    return io.arrays


def loaded(arrays, planner):
    return exchange_policy_plan(Exchange(arrays), None, planner, 1)


@pytest.fixture(scope="module")
def planned():
    planner, log = PolicyPlanner(AMOUNTS, 50, seed=0), steered(AMOUNTS)
    return planner, log, planner.plan(log[:250])


def test_amounts_steer_to_the_target_and_values_agree(planned):
    plan = planned[2]
    for x, best in ((-0.7, 7), (0.7, 3)):
        assert plan.best.policy.act(np.array([x]))[0] == pytest.approx(best, abs=0.2)
        grid = np.array([[3.0], [5.0], [7.0]])
        assert grid[plan.q_values(np.array([x]), grid).argmax(), 0] == best


def test_labels_of_several_parts_obey_a_mask():
    policy = PolicyPlanner(LABELS, 50, seed=0).plan(steered(LABELS)).best.policy
    obs, mask = np.array([0.7]), np.array([0, 1, 1, 1, 0], np.uint8)
    assert policy.act(obs).tolist() == [0, 1]
    assert policy.act(obs, mask)[1] == 0


def test_a_saved_plan_goes_on_exactly_and_the_last_is_untouched(planned):
    planner, log, plan = planned
    before = saved(plan, planner)
    one, other = (planner.plan(log, last) for last in (plan, loaded(before, planner)))
    np.testing.assert_equal(saved(one, planner), saved(other, planner))
    np.testing.assert_equal(saved(plan, planner), before)


def damaged(array):
    yield from (array[None], array.astype(complex), array[:-1] if array.ndim else array[None])
    wild = {"f": [0, -1, 1e30, np.nan, np.inf], "i": [0, -1, 1, 48, 2**31 - 1], "b": [0, 1]}
    for value in wild[array.dtype.kind]:
        yield np.full_like(array, value)
        (copy := array.copy()).reshape(-1)[-1:] = value
        yield copy


def test_a_damaged_plan_is_refused_or_still_acts_within_bounds(planned):
    planner, log, _ = planned
    ended = log.next_observations[:, 0] > 0.8
    log = Transitions(log.observations, log.actions, log.next_observations, log.rewards, ended)
    arrays, refused = saved(planner.plan(log[:90]), planner), 0
    obs, first = np.array([0.3]), np.zeros((64, 1), np.float32)
    assert "model.ending.weights" in arrays
    for name, array in arrays.items():
        with pytest.raises(ValueError, match="missing"):
            loaded({other: arrays[other] for other in arrays if other != name}, planner)
        for wrong in damaged(array):
            try:
                plan = loaded({**arrays, name: wrong}, planner)
            except ValueError:
                refused += 1
                continue
            assert 3 <= plan.best.policy.act(obs)[0] <= 7, name
            assert 3 <= plan.learner.policy.act(obs)[0] <= 7, name
            plan.learner.policy.imagine(plan.model.stepper, first, first, 2, plan.learner.hold, 0)
    assert refused > 3 * len(arrays)


def test_a_plan_loaded_without_its_reward_function_acts_and_names_what_it_lacks():
    planner = PolicyPlanner(AMOUNTS, 50, 0, reward=lambda obs, action, after: -after[:, 0])
    plan, obs = planner.plan(steered(AMOUNTS, 30)), np.array([0.3])
    again = loaded(saved(plan, planner), PolicyPlanner(AMOUNTS, 50, 0))
    assert again.best.policy.act(obs) == plan.best.policy.act(obs)
    with pytest.raises(ValueError, match="reward=fn"):
        again.q_values(obs, np.array([[5.0]]))


def test_a_clearly_better_policy_keeps_acting(planned, monkeypatch):
    def spoil(task, learner, rounds, rng):
        learner.policy.network.weights[:] = 0
        return learner

    planner, log, plan = planned
    monkeypatch.setattr("holler.agent.planners.policy.practise", spoil)
    later, obs = planner.plan(log, plan), np.array([0.03])
    assert later.learner.policy.act(obs) == 5
    np.testing.assert_allclose(later.best.policy.act(obs), plan.best.policy.act(obs), atol=1e-4)


def test_a_given_reward_sees_real_units_and_overrules_the_log():
    def reward(obs, action, next_obs):
        assert 3 <= action.min() <= action.max() <= 7
        return -np.abs(next_obs[:, 0] - 0.5)

    plan = PolicyPlanner(AMOUNTS, 50, seed=0, reward=reward).plan(steered(AMOUNTS))
    assert plan.best.policy.act(np.array([0.3])) > 5.5 > 4.5 > plan.best.policy.act(np.array([0.7]))


def test_caution_keeps_to_the_actions_of_a_log():
    log = steered(AMOUNTS, 1500)
    log = log[np.abs(log.actions[:, 0] - 5) < 0.5]
    plan = PolicyPlanner(AMOUNTS, 50, seed=0, cautious=True).plan(log)
    assert 4.2 < plan.best.policy.act(np.array([0.7]))[0] < 4.8


def test_doubt_is_the_gap_between_two_members_and_grows_away_from_the_data(planned):
    plan = planned[2]
    model, policy = plan.model, plan.best.policy
    quiet = model._mixed(np.zeros(1), np.zeros(1), bounded=False)
    first = np.linspace(-6, 6, 64, dtype=np.float32)[:, None]
    _, _, outcomes, _, _, doubt = policy.imagine(quiet, first, first, 1, 1, 0)
    changes = quiet.outcomes(np.hstack([first, outcomes[0, 0, :, 1:2]]))[..., -1]
    # Rollouts may round to 16 bits. test_rollouts.py checks the gap closely where they do not.
    np.testing.assert_allclose(doubt[0], np.abs(changes[0] - changes[1]), atol=0.02)
    distance = np.abs(first[:, 0])
    assert doubt[0, distance > 4].mean() > 2 * doubt[0, distance < 1].mean()


def test_a_cautious_plan_counts_on_no_reward_past_the_best_seen(monkeypatch):
    lessons, log = [], steered(AMOUNTS)
    log = log[log.next_observations[:, 0] > 0.3]
    monkeypatch.setattr(
        "holler.agent.planners.policy.practise",
        lambda task, learner, rounds, rng: lessons.append(task) or learner,
    )
    plan = PolicyPlanner(AMOUNTS, 50, seed=0, cautious=True).plan(log)
    beyond = plan.model.outcomes(np.array([[0.2]]), np.zeros((1, 1), np.float32))[0]
    going = np.zeros(1, bool)
    assert plan.reward(beyond, going) > log.rewards.max() == lessons[0].reward(beyond, going, 1)


def test_columns_that_are_not_used_change_no_action():
    log, junk = steered(AMOUNTS), np.random.default_rng(1).normal(size=(2, 300, 12))
    before, after = np.dstack([[log.observations, log.next_observations], junk])
    log = Transitions(before, log.actions, after, log.rewards)
    policy = PolicyPlanner(AMOUNTS, 50, seed=0).plan(log, used=np.arange(13) == 0).best.policy
    assert policy.act(np.r_[0.7, junk[0, 0]]) == policy.act(np.r_[0.7, 1e9 * junk[0, 1]]) < 3.2


def test_rest_on_a_goal_is_stirred_unless_an_episode_can_end(planned):
    planner, log, _ = planned
    steps = log.observations, log.actions, log.next_observations
    resting, ended = np.r_[log.rewards[:100], np.zeros(200)], np.arange(300) == 50
    assert planner.plan(Transitions(*steps, resting)).noise.spread > 0.8
    assert planner.plan(Transitions(*steps, resting, ended)).noise.spread < 0.4
    assert planner.plan(Transitions(*steps, -resting)).noise.spread < 0.4


def test_rest_at_a_poor_reward_is_stirred_with_pushes_that_last(planned):
    planner, log, plan = planned
    x = np.r_[log.observations[:100], np.full((200, 1), 0.9)]
    stuck = planner.plan(Transitions(x, log.actions, x, -np.abs(x[:, 0]))).noise
    assert stuck.spread > 0.8 > plan.noise.spread
    assert stuck.hold > plan.noise.hold


def test_a_wider_learner_acts_and_values_alike(planned):
    learner, states = planned[2].best, np.linspace(-2, 2, 9, dtype=np.float32)[:, None]
    wide = learner.widened(64, np.random.default_rng(0))
    assert (learner.policy.network.sizes[1], wide.policy.network.sizes[1]) == (32, 64)
    np.testing.assert_allclose(wide.value(states), learner.value(states), atol=1e-5)
    np.testing.assert_allclose(
        wide.policy.network(states), learner.policy.network(states), atol=1e-5
    )


def test_a_learner_that_boasted_before_must_be_tested_before_it_acts(planned, monkeypatch):
    planner, log, plan = planned
    monkeypatch.setattr("holler.agent.planners.race.NAIVE", 0)
    seen = []
    monkeypatch.setattr("holler.agent.planners.policy.Race", lambda *a: seen.append(a) or Race(*a))
    planner.plan(log, plan)
    for boast in (0, 10):
        race = Race(*seen[0])
        new = plan.best.moved(race.task.model.scales, exactly=True)
        assert not race.review(plan.best, plan.best, race.returns(new).mean() + boast)
        best, learner, _ = race.finish([new])
        assert learner is new
        assert (best is new) == (not boast)


def test_unshaped_rewards_change_each_return_by_the_level_of_its_start():
    rng = np.random.default_rng(0)
    path = np.sin(rng.normal(0, 0.1, (1501, 2)).cumsum(axis=0))
    rewards = np.diff(-100 * np.abs(path).sum(axis=1)) - 0.1
    ended = np.arange(1500) % 50 == 49
    log = Transitions(path[:-1], np.zeros(1500), path[1:], np.where(ended, 9, rewards), ended)
    scales = Scales.of(log)
    outcomes = scales.outcomes(log, np.zeros((1500, 1), np.float32))
    reward = learn_reward(outcomes, log.rewards, ended, scales, None, rng)
    assert reward.height
    gaps = (reward.unshaped(outcomes, ended, 0.9) - reward(outcomes, ended)).reshape(-1, 50)
    levels = reward.level(scales.states(path[:-1:50]))
    np.testing.assert_allclose(gaps @ 0.9 ** np.arange(50), levels, atol=0.01)


def test_unseen_starts_redraw_only_what_differs_between_episodes(planned):
    rng, log = np.random.default_rng(0), planned[1]
    target = np.repeat([[-1.0], [0.5], [1.0]], 100, axis=0)
    before, after = (np.hstack([x, target]) for x in (log.observations, log.next_observations))
    log = Transitions(before, log.actions, after, log.rewards)
    model = planned[0].plan(log).model
    states = model.scales.states(before)
    starts = singles(np.zeros(3), states[::100, 1])
    outcomes = model.scales.outcomes(log, AMOUNTS.encode(log.actions))
    others = unseen_starts(model, outcomes, states, starts, rng)
    assert np.isin(others[:, 0], states[:, 0]).all()
    assert np.mean(~np.isin(others[:, 1], states[:, 1])) > 0.3
    assert not len(unseen_starts(model, outcomes, states, starts[:1], rng))


def test_an_angle_is_steered_the_short_way_across_where_it_wraps():
    rng = np.random.default_rng(0)
    x, u = rng.uniform(0, 360, (600, 1)), rng.uniform(3, 7, (600, 1))
    after = (x + 10 * (u - 5)) % 360
    log = Transitions(x, u, after, np.cos(np.radians(after[:, 0] - 40)))
    plan = PolicyPlanner(AMOUNTS, 50, seed=0).plan(log)
    assert plan.best.policy.act(np.array([320.0])) > 6.5
    outcomes = plan.foresee(np.array([350.0]), np.array([[7.0]]))[0]
    scales = plan.model.scales
    assert scales.observations(scales.mean(outcomes[:, :1])) == pytest.approx(10, abs=2)


def test_a_plan_starts_afresh_once_the_data_have_outgrown_the_last(planned):
    planner, log, plan = planned
    assert planner.plan(log, plan).number == 1
    assert planner.plan(log, planner.plan(log[:20])).number == 0
