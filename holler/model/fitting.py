"""Fitting the model of ``dynamics.h`` in stages, each of which learns what the last missed."""

import numpy as np

from holler.data.arrays import Floats
from holler.data.faults import Mask
from holler.metric.evidence import are_noise
from holler.metric.sample import rms
from holler.model._dynamics import Dynamics
from holler.model.costs import instances_cost
from holler.model.endings import FEWEST_ROWS, fit_bonuses, fit_endings
from holler.model.filtering import best_gains, filtered
from holler.model.instances import choose_instances
from holler.model.kinks import fit_kinks, value_of_kinks
from holler.model.records import BONUS, CHANGES, CONTACT, OUTPUT, REWARD, DynamicsArrays, Records
from holler.model.space import planning_space
from holler.model.steps import GRID, Steps
from holler.model.terms import Product, to_terms, value_of
from holler.model.trend import fit_trend, fit_trends
from holler.model.walls import find_walls, fit_contacts, with_blurred

TREND_ROWS = 1500
MOST_INSTANCES = 20_000
SLOWEST_SEARCH = 12_000  # nanoseconds among the instances, which are thinned to keep to it
ROWS_AN_INPUT = 10  # with fewer, a correction to the reward is not fitted
NOTICEABLE = 0.1  # noise under this share of the changes is not worth filtering

Sum = dict[Product, float]


def fit_model(
    variables: Records, steps: Steps, similarity: Floats, horizon: float
) -> tuple[DynamicsArrays, Steps]:
    """Fit the model, and give the steps that it rests on: filtered if noisy, thinned if many.

    ``similarity`` maps states to the space in which instances are compared, and ``horizon`` is
    how many steps' rewards a value holds.
    """
    latest, readings = steps.take(slice(-MOST_INSTANCES, None)), steps
    steps = readings.thinned(MOST_INSTANCES)
    model, sums = _trend_alone(variables, steps)
    errors = _errors(model, latest)[:, CHANGES]
    large = rms(errors) > NOTICEABLE * rms(latest.nexts - latest.states)
    if (large & are_noise(errors, latest.first)).any():
        for run in (latest, latest, readings):
            dynamics = Dynamics(model)
            gains = best_gains(dynamics, latest)
            steps, smoothed = filtered(dynamics, run, gains)
            # Evenly, since a state that looks rare is often only a run of noise.
            even = smoothed.take(slice(None, None, 1 + len(run.states) // TREND_ROWS))
            model, sums = _trend_alone(variables, even)
            model = model._replace(gains=gains)
        steps = steps.thinned(MOST_INSTANCES)

    walls, free = find_walls(steps)
    errors = _errors(model, steps)[:, CHANGES]
    noise = 3 * np.quantile(np.abs(errors[free]), 0.9, axis=0) + 1e-6
    contacts = fit_contacts(walls, steps.nexts - errors, steps.nexts, noise)
    contacts, freed = with_blurred(walls, contacts, free)
    if (freed != free).any() and model.gains.min() == 1:
        model, sums = _trend_alone(variables, steps, freed)
    to_place = planning_space(steps.thinned(TREND_ROWS), similarity)
    model = _with_impacts(model._replace(contacts=contacts, to_place=to_place), steps)

    errors, ended = _errors(model, steps), steps.terminated
    going_on = horizon * steps.rewards[~ended].sum() / max(1, np.count_nonzero(~ended))
    good_endings = bool((steps.rewards[ended] > going_on).all())
    arrivals = np.hstack([steps.nexts, steps.features])
    paid, errors[ended, REWARD] = errors[ended, REWARD], 0
    bonus, bonuses, errors[ended, BONUS] = fit_bonuses(steps.take(ended), paid)
    outputs = model.outputs.copy()
    if bonus:
        outputs["least"][BONUS], outputs["most"][BONUS] = paid.min(), paid.max()
    model = model._replace(
        terms=to_terms([*sums, bonus]),
        outputs=outputs,
        endings=arrivals[ended],
        bonuses=bonuses,
    )
    model = _with_instances(model, steps, errors, similarity)
    if ended.any() and not good_endings:
        # Plans know only the expected arrival. Judged by that, noise keeps them back from an edge.
        expected = Dynamics(model).step(steps.states, steps.features)[0]
        arrivals = np.hstack([expected, steps.features])
    odds = fit_endings(arrivals, ended, len(variables), good_endings)
    return model._replace(ending_terms=to_terms([odds])), steps


def _trend_alone(
    variables: Records, steps: Steps, free: Mask | None = None
) -> tuple[DynamicsArrays, list[Sum]]:
    """The model and its sums, fitted to the ``free`` rows: by default, those that touch no wall."""
    dim, n_inputs = len(variables), steps.inputs.shape[1]
    smooth = steps.take(find_walls(steps)[1] if free is None else free).thinned(TREND_ROWS)
    ongoing = smooth.take(~smooth.terminated)
    # A dead band bends along an action. On a grid of actions, powers do as well.
    bending = n_inputs if len(np.unique(smooth.features)) > GRID else dim
    sums = fit_trends(smooth.inputs, smooth.nexts - smooth.states, bending, _grains(steps.nexts))
    kinks, reward = _reward_trend(ongoing, sums, bending)
    sums.append(reward)

    outputs = np.zeros(dim + 2, OUTPUT)
    outputs["most"][:dim] = 1.5 * np.abs(steps.nexts - steps.states).max(axis=0)
    outputs["least"] = -outputs["most"]
    if len(rewards := steps.rewards[~steps.terminated]):
        outputs["least"][dim], outputs["most"][dim] = rewards.min(), rewards.max()
    if len(kinks):  # a good controller's log never shows how much a large error costs
        anywhere = np.random.default_rng(0).uniform(-1, 1, (TREND_ROWS, n_inputs))
        anywhere[:, dim:] = np.resize(smooth.features, anywhere[:, dim:].shape)
        worst = (value_of_kinks(kinks, anywhere) + value_of(reward, anywhere)).min()
        outputs["least"][dim] = min(rewards.min(), worst)
    model = DynamicsArrays(
        variables,
        to_place=np.eye(dim),
        terms=to_terms(sums),
        kinks=kinks,
        outputs=outputs,
        contacts=np.zeros(0, CONTACT),
        impact_terms=to_terms([]),
        metric=np.eye(n_inputs),
        keys=np.zeros((0, n_inputs)),
        residuals=np.zeros((0, dim + 2)),
        ending_terms=to_terms([]),
        endings=np.zeros((0, n_inputs)),
        bonuses=np.zeros(0),
        best_reward=np.array(steps.rewards.max()),
        gains=np.ones(dim),
    )
    return model, sums


def _grains(readings: Floats) -> Floats:
    """Each sensor's resolution. A slow plant shows all its motion in rare ticks of that size."""
    levels = [np.unique(values) for values in readings.T]
    return np.array([np.diff(each).min() if len(each) > GRID else 0.0 for each in levels])


def _reward_trend(steps: Steps, changes: list[Sum], bending: int) -> tuple[Floats, Sum]:
    """Its kinks and its terms.

    Where the same luck moves the state and the reward, as demand does a stock and its sales, each
    reward is taken as if the step had gone as expected. That leaves far less noise.
    """
    inputs = steps.inputs

    def fit(rewards: Floats) -> tuple[Floats, Sum, Floats]:
        found, fits = fit_kinks(inputs, rewards), []
        for kinks in [found[:0], found][: 1 + bool(len(found))]:
            smooth = rewards - value_of_kinks(kinks, inputs)
            trend = fit_trend(inputs, smooth, bending)
            fits.append((kinks, trend, smooth - value_of(trend, inputs)))
        return min(fits, key=lambda fit: np.abs(fit[2]).sum())

    kinks, trend, left = fit(steps.rewards)
    if len(left) >= ROWS_AN_INPUT * inputs.shape[1]:
        luck = steps.nexts - steps.states - np.transpose([value_of(s, inputs) for s in changes])
        windfalls = luck @ np.linalg.lstsq(luck, left)[0]
        if windfalls.var() > left.var() / 2:
            kinks, trend, _ = fit(steps.rewards - windfalls)
    return kinks, trend


def _with_impacts(model: DynamicsArrays, steps: Steps) -> DynamicsArrays:
    """Add what walls do to the reward: a full store buys nothing, and a collision may cost."""
    if not len(model.contacts):
        return model
    steps, outputs = steps.take(~steps.terminated), model.outputs.copy()
    outputs["least"][REWARD], outputs["most"][REWARD] = -np.inf, np.inf
    unstopped = _errors(model._replace(outputs=outputs, contacts=model.contacts[:0]), steps)
    pushes = (unstopped - _errors(model, steps))[:, CHANGES]
    hits = np.flatnonzero(pushes.any(axis=1))[-TREND_ROWS:]
    inputs, missed = np.hstack([steps.inputs, pushes])[hits], unstopped[hits, REWARD]
    if len(hits) < FEWEST_ROWS * (inputs.shape[1] + 1):
        return model
    impact = fit_trend(inputs, missed, len(model.variables))
    helps = rms(missed - value_of(impact, inputs)) < rms(missed) / 2
    return model._replace(impact_terms=to_terms([impact])) if helps else model


def _errors(model: DynamicsArrays, steps: Steps) -> Floats:
    nexts, rewards, _ = Dynamics(model).step(steps.states, steps.features)
    return np.column_stack([steps.nexts - nexts, steps.rewards - rewards, np.zeros(len(rewards))])


def _with_instances(
    model: DynamicsArrays, steps: Steps, residuals: Floats, similarity: Floats
) -> DynamicsArrays:
    spreads = np.append((steps.nexts - steps.states).std(axis=0), [steps.rewards.std()] * 2)
    metric, chosen = choose_instances(steps.inputs, similarity, residuals, spreads)
    outputs = model.outputs.copy()
    outputs["similar"], outputs["doubt"] = chosen.similar, chosen.doubt
    model = model._replace(
        outputs=outputs, metric=metric, keys=steps.inputs @ metric.T, residuals=residuals
    )
    if instances_cost(model) <= SLOWEST_SEARCH:
        return model
    return _with_instances(
        model, steps.take(slice(None, None, 3)), residuals[::3].copy(), similarity
    )
