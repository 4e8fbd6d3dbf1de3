"""Fitting the model of ``dynamics.h`` in stages, each of which learns what the last missed."""

import numpy as np

from holler.agents.planning._planner import Dynamics
from holler.agents.planning.endings import fit_endings
from holler.agents.planning.filtering import filtered, looks_noisy
from holler.agents.planning.instances import choose_instances
from holler.agents.planning.records import CONTACT, OUTPUT, Model, Records
from holler.agents.planning.steps import Steps
from holler.agents.planning.terms import to_terms
from holler.agents.planning.trend import MAX_TERMS, fit_trend
from holler.agents.planning.walls import find_walls, fit_contacts
from holler.agents.spaces import Floats

TREND_ROWS = 1500


def without_noise(variables: Records, steps: Steps) -> Steps:
    """The steps as they are or, if the sensors are noisy, filtered through ever better trends."""

    def trend(of: Steps) -> Model:
        return _trend_alone(variables, of, of.thinned(TREND_ROWS), most=8)

    model = trend(steps)
    if not looks_noisy(_errors(model, steps)[:, :-1], steps):
        return steps
    for _ in range(3):
        model = trend(filtered(Dynamics(model), steps))
    return filtered(Dynamics(model), steps)


def fit_model(variables: Records, steps: Steps, similarity: Floats) -> Model:
    """Fit the model. ``similarity`` maps states to the space in which instances are compared."""
    walls = list(find_walls(steps.nexts))
    free = ~np.any([np.zeros_like(steps.terminated), *(wall.touching for wall in walls)], axis=0)
    if free.mean() < 0.2:
        walls, free = [], np.ones_like(free)
    model = _trend_alone(variables, steps, steps.take(free).thinned(TREND_ROWS))

    errors = _errors(model, steps)[:, :-1]
    noise = 3 * np.quantile(np.abs(errors[free]), 0.9, axis=0) + 1e-6
    model = model._replace(contacts=fit_contacts(walls, steps.nexts - errors, steps.nexts, noise))

    errors, ended = _errors(model, steps), steps.terminated
    arrivals = np.hstack([steps.nexts, steps.features])
    model = model._replace(
        ending_terms=to_terms([fit_endings(arrivals, ended, len(variables))]),
        endings=arrivals[ended],
        bonuses=errors[ended, -1],
    )
    errors[ended, -1] = 0
    return _with_instances(model, steps, errors, similarity)


def _trend_alone(variables: Records, steps: Steps, smooth: Steps, most: int = MAX_TERMS) -> Model:
    dim, n_inputs = len(variables), steps.inputs.shape[1]
    ongoing = smooth.take(~smooth.terminated)
    sums = [fit_trend(smooth.inputs, change, dim, most) for change in (smooth.nexts - smooth.states).T]
    sums.append(fit_trend(ongoing.inputs, ongoing.rewards, dim, most))

    outputs = np.zeros(dim + 1, OUTPUT)
    outputs["most"][:dim] = 1.5 * np.abs(steps.nexts - steps.states).max(axis=0)
    outputs["least"] = -outputs["most"]
    if len(rewards := steps.rewards[~steps.terminated]):
        outputs["least"][dim], outputs["most"][dim] = rewards.min(), rewards.max()
    return Model(
        variables,
        to_place=_decorrelation(smooth),
        terms=to_terms(sums),
        outputs=outputs,
        contacts=np.zeros(0, CONTACT),
        metric=np.eye(n_inputs),
        keys=np.zeros((0, n_inputs)),
        residuals=np.zeros((0, dim + 1)),
        ending_terms=to_terms([]),
        endings=np.zeros((0, n_inputs)),
        bonuses=np.zeros(0),
    )


def _decorrelation(steps: Steps) -> Floats:
    """Stretch each direction in which the states are very thin, unless it is only noise.

    Two stacked frames are nearly equal, and all of the velocity is in their difference.
    """
    now, then = (part - part.mean(axis=0) for part in (steps.states, steps.nexts))
    lengths = np.linalg.norm(now, axis=0) + 1e-12
    now, then = now / lengths, then / lengths
    variances, directions = np.linalg.eigh(now.T @ now)
    variances = np.maximum(variances, 1e-6)
    persistent = np.sum((now @ directions) * (then @ directions), axis=0) > variances / 2
    thinness = persistent / (1 + (variances / 0.02) ** 2)
    return np.ascontiguousarray(directions * variances ** (-thinness / 2) @ directions.T)


def _errors(model: Model, steps: Steps) -> Floats:
    nexts, rewards, _ = Dynamics(model).step(steps.states, steps.features)
    return np.column_stack([steps.nexts - nexts, steps.rewards - rewards])


def _with_instances(model: Model, steps: Steps, residuals: Floats, similarity: Floats) -> Model:
    spreads = np.append((steps.nexts - steps.states).std(axis=0), steps.rewards.std())
    metric, chosen = choose_instances(steps.inputs, similarity, residuals, spreads)
    outputs = model.outputs.copy()
    outputs["similar"], outputs["doubt"] = chosen.similar, chosen.doubt
    return model._replace(
        outputs=outputs, metric=metric, keys=steps.inputs @ metric.T, residuals=residuals
    )
