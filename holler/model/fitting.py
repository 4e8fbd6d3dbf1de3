"""Fitting the model of ``dynamics.h`` in stages, each of which learns what the last missed."""

import numpy as np

from holler.data.arrays import Floats
from holler.metric.evidence import are_noise
from holler.metric.sample import rms
from holler.model._dynamics import Dynamics
from holler.model.costs import instances_cost
from holler.model.endings import fit_bonuses, fit_endings
from holler.model.filtering import best_gains, filtered
from holler.model.instances import choose_instances
from holler.model.records import BONUS, CHANGES, CONTACT, OUTPUT, REWARD, DynamicsArrays, Records
from holler.model.space import planning_space
from holler.model.steps import Steps
from holler.model.terms import Product, to_terms
from holler.model.trend import fit_trend, fit_trends
from holler.model.walls import find_walls, fit_contacts

TREND_ROWS = 1500
MOST_INSTANCES = 20_000
SLOWEST_SEARCH = 12_000  # nanoseconds among the instances, which are thinned to keep to it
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

    model = model._replace(to_place=planning_space(steps.thinned(TREND_ROWS), similarity))

    walls, free = find_walls(steps.nexts)
    errors = _errors(model, steps)[:, CHANGES]
    noise = 3 * np.quantile(np.abs(errors[free]), 0.9, axis=0) + 1e-6
    model = model._replace(contacts=fit_contacts(walls, steps.nexts - errors, steps.nexts, noise))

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
        ending_terms=to_terms([fit_endings(arrivals, ended, len(variables), good_endings)]),
        endings=arrivals[ended],
        bonuses=bonuses,
    )
    return _with_instances(model, steps, errors, similarity), steps


def _trend_alone(variables: Records, steps: Steps) -> tuple[DynamicsArrays, list[Sum]]:
    dim, n_inputs = len(variables), steps.inputs.shape[1]
    smooth = steps.take(find_walls(steps.nexts)[1]).thinned(TREND_ROWS)
    ongoing = smooth.take(~smooth.terminated)
    sums = fit_trends(smooth.inputs, smooth.nexts - smooth.states, dim)
    sums.append(fit_trend(ongoing.inputs, ongoing.rewards, dim))

    outputs = np.zeros(dim + 2, OUTPUT)
    outputs["most"][:dim] = 1.5 * np.abs(steps.nexts - steps.states).max(axis=0)
    outputs["least"] = -outputs["most"]
    if len(rewards := steps.rewards[~steps.terminated]):
        outputs["least"][dim], outputs["most"][dim] = rewards.min(), rewards.max()
    model = DynamicsArrays(
        variables,
        to_place=np.eye(dim),
        terms=to_terms(sums),
        outputs=outputs,
        contacts=np.zeros(0, CONTACT),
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
