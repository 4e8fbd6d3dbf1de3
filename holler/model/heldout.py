"""Testing a law on stretches of the log that it was not fitted on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from holler.data.arrays import Floats
from holler.model._identify import free_runs
from holler.model.laws import FOREVER, Law, Series, fit, limits

FOLDS = 4  # stretches of the log, each held out in turn
BETTER = 0.9  # the share of the held-out squared error that a nonlinear term must come under


@dataclass(frozen=True)
class Tested:
    """A law, the same law fitted without each stretch of the log, and their runs over it."""

    law: Law
    folds: list[Law]
    runs: Floats
    rows: NDArray[np.int64]  # the samples of the log that the runs are at
    horizon: int  # the length of each run
    error: float  # their mean square
    score: float  # their R²

    @property
    def members(self) -> list[Law]:
        """The laws whose mean is the prediction. Fits to free runs differ, and gain by that."""
        return [self.law] if self.law["load_varies"] else self.folds

    def step_responses(
        self, at: Floats, signal: int, source: int, n: int, size: float, **changes: Any
    ) -> Floats:
        """Per unit of a step from rest at these signals: by the law, and then by each fold."""
        laws = [law.but(**changes) for law in (self.law, *self.folds)]
        return np.array([law.step_response(at, at[signal], source, size, n) for law in laws]) / size

    def at_full_rate(self, series: Series, stride: int, rows: NDArray[Any]) -> "Tested":
        """The same for the whole log, of which ``series`` had the mean of each stride."""

        def faster(law: Law) -> Law:
            misfit = np.nanstd(law.errors(series)) / law["noise"] if law["load_varies"] else 1
            slower = {
                part: law[part] - np.log(stride)
                for part in ("log_rate", "log_load_noise", "log_drift_noise")
            }
            law = law.but(
                **slower,
                first_step=0,
                delay=law["delay"] * stride,
                least_rate=law["least_rate"] / stride,
                load_fade=law["load_fade"] / stride,
            )
            law.vector[:] = np.clip(law.vector, *limits(FOREVER))
            return law.but(noise=max(law["noise"] * min(misfit, 1) * np.sqrt(stride), 1e-5))

        law, *folds = map(faster, (self.law, *self.folds))
        rows = rows.astype(np.int64)
        return replace(self, law=law, folds=folds, rows=rows, horizon=self.horizon * stride)


def tested(law: Law, series: Series, horizon: int) -> Tested:
    """Fit a law again without each stretch of the log, and run it free over that stretch."""
    runs, folds, usual = np.empty(len(series)), [], _with_usual_load(law, series)
    usual.cost = law.cost
    for stretch in stretches(series):
        folds.append(_with_usual_load(fit(law, series.hiding(stretch), 5, 2.0), series))
        runs[stretch] = folds[-1].run(series, min(horizon, 20), horizon)[stretch]
    return scored(usual, folds, runs, horizon, series)


def stretches(series: Series) -> Iterator[slice]:
    edges = np.linspace(0, len(series), FOLDS + 1, dtype=int)
    return map(slice, edges[:-1], edges[1:])


def scored(law: Law, folds: list[Law], runs: Floats, horizon: int, series: Series) -> Tested:
    runs = np.clip(np.nan_to_num(runs, nan=1e3), -1e3, 1e3)
    error = float(np.nanmean(np.square(runs - series.readings)))
    score = float(1 - error / np.nanvar(series.readings))
    return Tested(law, folds, runs, np.arange(len(series)), horizon, error, score)


def horizon_of(law: Law, series: Series) -> int:
    """A length of free run that shows a whole response, but not much drift."""
    lag = 1 / law.rates[-1]
    return int(law["delay"].max() + np.clip(3 * lag, 20, max(20, len(series) / 20)))


def _with_usual_load(law: Law, series: Series) -> Law:
    """The law, with its mean load over the log, and how fast free runs best return to that."""
    law = law.but(usual_load=free_runs(law.vector, series, 0, FOREVER)[1])
    options = [law.but(load_fade=fade) for fade in (0, 0.003, 0.01, 0.03, 0.1)]
    errors = [
        np.nanmean((o.run(series, 20, len(series) // 8) - series.readings) ** 2) for o in options
    ]
    return options[np.argmin(errors) if min(errors) < BETTER * errors[0] else 0]
