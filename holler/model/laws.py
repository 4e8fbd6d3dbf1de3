"""One reading's response to its inputs, and how its numbers are fitted by prediction error.

`response.h` has the equations. A law is a vector of doubles, with names for its parts.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from holler.data.arrays import Floats
from holler.model._identify import BENDS, INPUTS, LAW, free_runs, prediction_errors

LONGEST_DELAY = 2000  # samples
FOREVER = 2**30  # samples
# The cost of each fitted number, in units of BIC's. One would keep terms that fit passing loads.
PARSIMONY = 3.0
BEND_SPREAD, UNIT_SPREAD = 0.7, 1.0  # priors: a step in a curve's log slope; a unit's weight
SIZE = LAW.itemsize // 8
_INDICES = np.dtype([(part, np.int64, LAW[part].shape) for part in LAW.names or ()])
PLACES: Any = np.arange(SIZE, dtype=np.int64).view(_INDICES)[0]  # of each part, in the vector


@dataclass(frozen=True)
class Series:
    """A log as C reads it: scaled, and sample by sample."""

    signals: Floats  # one row for each action and each observed column
    readings: Floats  # the column to predict, with NaN where it is not known
    ages: NDArray[np.intp]  # samples since the episode began

    def __len__(self) -> int:
        return len(self.ages)

    def hiding(self, rows: slice) -> "Series":
        """The same without some readings."""
        readings = self.readings.copy()
        readings[rows] = np.nan
        return replace(self, readings=readings)


class Law:
    """The numbers of a response. ``law["gain"]`` is a view of a part, and ``free`` are fitted."""

    def __init__(self, vector: Floats | None = None) -> None:
        self.vector = np.zeros(SIZE) if vector is None else vector.copy()
        self.free = np.zeros(SIZE, bool)
        self.cost = np.inf  # -2 log posterior, once fitted

    def __getitem__(self, part: str) -> Any:
        return self.vector.view(LAW)[part][0]

    def but(self, **parts: Any) -> "Law":
        """A copy with some parts changed."""
        law = Law(self.vector)
        law.free[:] = self.free
        for part, value in parts.items():
            law.vector[PLACES[part]] = value
        return law

    @property
    def order(self) -> int:
        return int(self["order"])

    @property
    def sources(self) -> list[int]:
        """The signal of each input."""
        return [int(source) for source in self["source"][: int(self["inputs"])]]

    @property
    def rates(self) -> Floats:
        return np.exp(self["log_rate"][: self.order])

    @property
    def denominator(self) -> Floats:
        """Of its transfer functions, with the highest power of s first."""
        return np.append(1, np.cumprod(self.rates))

    @property
    def poles(self) -> NDArray[Any]:
        return np.roots(self.denominator)

    def load_effect(self, time: float) -> float:
        """About how far a unit of load moves the first state in so many samples."""
        return float(self.denominator[-2] / np.polyval(self.denominator, 1 / time))

    @property
    def is_stable(self) -> bool:
        """Routh's test, which is this short up to order 4."""
        rates = self.rates
        return bool(np.sum(rates[2:] / rates[:-2]) < 0.999)

    def criterion(self, series: Series) -> float:
        """Lower is better: the misfit, plus the price of the fitted numbers."""
        return float(self.cost + PARSIMONY * np.log(len(series)) * self.free.sum())

    def errors(self, series: Series) -> Floats:
        """Errors of prediction one sample ahead."""
        return prediction_errors(self.vector[None], series)[0]

    def run(self, series: Series, warmup: int, horizon: int = FOREVER) -> Floats:
        """Free runs, each from what the readings up to its start say of the state."""
        return free_runs(self.vector, series, min(warmup, FOREVER), horizon)[0]

    def states_after(self, series: Series) -> Floats:
        """What all the readings say of the hidden states, from which ``run_on`` can go on."""
        return free_runs(self.vector, series, FOREVER, FOREVER)[2]

    def step_response(self, at: Floats, reading: float, source: int, size: float, n: int) -> Floats:
        """The change of a reading that rests under the signals ``at``, after a step in one."""
        signals = np.repeat(at[:, None], n + 2, axis=1)
        series = Series(signals, np.full(n + 2, reading), np.arange(n + 2))
        resting = self.but(load_varies=1, load_fade=0)
        before = resting.run(series, 0)
        signals[source, 1:] += size
        return (resting.run(series, 0) - before)[1:]


def _prior() -> Floats:
    """The precision of a Gaussian that keeps curves smooth and units gentle."""
    precision = np.zeros((SIZE, SIZE))
    steps = np.diff(np.eye(BENDS), axis=0) / BEND_SPREAD
    for curve in [PLACES["bends"], *PLACES["input_bends"]]:
        precision[np.ix_(curve, curve)] = steps.T @ steps + 0.02 * np.eye(BENDS)
    for part in ("unit_state", "unit_input", "unit_bias", "unit_gain"):
        precision[PLACES[part], PLACES[part]] = UNIT_SPREAD**-2
    return precision


def limits(samples: int) -> tuple[Floats, Floats]:
    """The least and the most that each number may be, given a log of this length."""
    ranges = {
        "log_rate": (np.log(0.02 / samples), np.log(20)),
        "delay": (0, min(samples / 4, LONGEST_DELAY)),
        "log_load_noise": (-9, 12),
        "log_drift_noise": (-7, 5),
        "first_step": (-4, 4),
        "bends": (-5, 5),
        "input_bends": (-5, 5),
        "order": (1, len(PLACES["log_rate"])),
        "inputs": (0, INPUTS),
        "units": (0, len(PLACES["unit_bias"])),
        "least_rate": (0, 1),
        "noise": (1e-9, 10),
    }
    low, high = np.full(SIZE, -1e6), np.full(SIZE, 1e6)
    for part, (least, most) in ranges.items():
        low[PLACES[part]], high[PLACES[part]] = least, most
    return low, high


PRIOR = _prior()


def slopes(law: Law, series: Series, places: NDArray[Any], step: float) -> tuple[Floats, Floats]:
    """The errors, and their derivatives by some of the law's numbers."""
    vectors = np.tile(law.vector, (len(places) + 1, 1))
    vectors[np.arange(1, len(vectors)), places] += step
    errors = prediction_errors(vectors, series)
    errors[1:] -= errors[0]
    errors[1:] /= step
    return errors[0], errors[1:]


def fit(law: Law, series: Series, rounds: int = 25, enough: float = 0.5) -> Law:
    """Levenberg and Marquardt's method, until a round lowers the cost by less than ``enough``."""
    law, places = law.but(), np.flatnonzero(law.free)
    low, high = (bound[places] for bound in limits(len(series)))
    prior = PRIOR[np.ix_(places, places)]
    # The errors of a free run last, so that many of them tell no more than one.
    worth = np.count_nonzero(~np.isnan(series.readings)) * (1 if law["load_varies"] else 0.1)
    floor = len(series) * 1e-10  # or rounding would count as evidence in a log without noise

    def cost(trial: Law) -> float:
        if not trial.is_stable:
            return np.inf
        errors, x = trial.errors(series), trial.vector[places]
        return float(
            np.nan_to_num(worth * np.log(errors @ errors + floor) + x @ prior @ x, nan=np.inf)
        )

    law.vector[places] = np.clip(law.vector[places], low, high)
    law.cost, damping = cost(law), 1e-3
    for _ in range(rounds if law.cost < 1e300 else 0):
        errors, jacobian = slopes(law, series, places, 1e-5)
        x, weight = law.vector[places], worth / (errors @ errors + floor)
        gradient = weight * jacobian @ errors + prior @ x
        movable = ~(((x <= low) & (gradient > 0)) | ((x >= high) & (gradient < 0)))
        curvature = (weight * jacobian @ jacobian.T + prior) * np.outer(movable, movable)
        scale = np.diag(np.diag(curvature) * 0.1 + 30)
        for _ in range(8):
            trial = law.but()
            step = np.linalg.solve(curvature + damping * scale, gradient * movable)
            trial.vector[places] = np.clip(x - step, low, high)
            trial.cost = cost(trial)
            if trial.cost < law.cost:
                break
            damping *= 6
        else:
            break
        gain, law, damping = law.cost - trial.cost, trial, max(damping / 8, 1e-7)
        if gain < enough:
            break
    return law
