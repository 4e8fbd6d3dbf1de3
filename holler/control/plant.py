"""The part of a model that a controller works with, and what follows from it without a loop."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares, lsq_linear

from holler.control._solver import MEMORY, OUTPUTS, SIGNALS
from holler.data.arrays import Floats
from holler.data.transitions import Transitions
from holler.model._identify import RESPONSE, realise
from holler.model.laws import Law, Series
from holler.model.responses import DISTURBANCE, OUTPUT, Responses
from holler.model.samples import samples

# How far past the log a target may be, in half ranges: for a linear response, and for a bent one.
BEYOND, BEYOND_A_BEND = 1.0, 0.3
SLACK = 0.05  # in half ranges: how far out of reach a target may seem, since loads vary
LEAST_NOISE = 5e-4  # in half ranges: assumed of a sensor that showed less
MARGIN = 1.5  # times the log's own errors, since a log seldom holds the worst load
STRIDE = 0.6  # in half ranges: the step of an action that shows a plant's mean gain
LONGEST = 20_000  # samples of any response that is simulated


@dataclass(frozen=True)
class Wishes:
    """What the user asked for, in the log's units, by column."""

    targets: list[int]  # in the log's order
    limits: dict[int, tuple[float, float]]
    low: Floats  # of each action
    high: Floats
    rates: Floats


class Plant:
    """The outputs with a target, and then those with only a limit. All is scaled unless it says."""

    def __init__(self, log: Transitions, model: Responses, wishes: Wishes) -> None:
        self.model, self.wishes, self.actions = model, wishes, (m := model.actions)
        self.columns = [*wishes.targets, *sorted({*wishes.limits} - {*wishes.targets})]
        self.aimed = np.add(wishes.targets, m)  # the signals that have a target
        self.laws = [model.outputs[column].law for column in self.columns]
        self.signals = sorted({*range(m), *(i for law in self.laws for i in law.sources)})
        self.read = [c for c, role in enumerate(model.roles) if role in (OUTPUT, DISTURBANCE)]
        longest = max(law["delay"].max() for law in self.laws)
        if len(self.columns) > OUTPUTS or len(self.signals) > SIGNALS or longest > MEMORY / 2:
            raise ValueError(
                f"a controller takes up to {OUTPUTS} readings with a target or a limit, {SIGNALS} "
                f"actions and disturbances, and dead times of {MEMORY // 2} steps"
            )
        table, self._known, self._ages = samples(log)
        self.table = (table - model.centre[:, None]) / model.scale[:, None]
        self.low, self.high = (
            (x - model.centre[:m]) / model.scale[:m] for x in (wishes.low, wishes.high)
        )
        self.room = np.minimum((self.high - self.low) / 2, 2)
        self.usual = self.table.mean(axis=1)
        self.usual[:m] = np.clip(
            self.usual[:m], self.low + self.room / 2, self.high - self.room / 2
        )
        self.noise = np.maximum([law["noise"] for law in self.laws], LEAST_NOISE)
        self.delays = [  # of each output, from the actions
            law["delay"][: len(law.sources)][np.less(law.sources, m)] for law in self.laws
        ]
        self.leads = np.array([int(delay.min()) for delay in self.delays])
        self.delay = max(delay.max() for delay in self.delays)
        self.memories = [min(4 / -law.poles.real.max(), LONGEST) for law in self.laws]
        self.paces = np.array([self._pace(o) for o in range(len(self.laws))])
        self.pace = float(np.exp(np.log(self.paces[: len(wishes.targets)]).mean()))
        self.span = int(self.paces.max() + self.delay)  # samples in which every reading responds

    def steps(self, o: int, n: int) -> Floats:
        """Step responses of an output: by action, by the law and each of its folds, by time."""
        output, signal = self.model.outputs[self.columns[o]], self.actions + self.columns[o]
        # The solver undoes curves. Units are fitted together with them, and may be far steeper at
        # the usual point than elsewhere, so they get large steps each way.
        straight = {"bends": 0} | ({} if output.law["units"] else {"input_bends": 0})
        sizes = (-STRIDE, STRIDE) if output.law["units"] else (STRIDE,)
        runs = [
            [output.step_responses(self.usual, signal, i, n, size, **straight) for size in sizes]
            for i in range(self.actions)
        ]
        return np.mean(runs, axis=1)

    def _pace(self, o: int) -> float:
        """Samples, past its dead time, in which a large move takes a reading well on its way."""
        steps = self.steps(o, int(self.delay + self.memories[o]) + 3)[:, 0] * self.room[:, None]
        step = (steps * np.sign(steps[:, -1:])).sum(axis=0)
        return max(2.0, float(np.argmax(step >= min(0.63 * step[-1], 0.7)) - self.leads[o]))

    @cached_property
    def responses(self) -> Floats:
        """Of the targets to each action over three spans: (law and folds, time, target, action)."""
        steps = [self.steps(o, 3 * self.span) for o in range(len(self.wishes.targets))]
        return np.transpose(steps, (2, 3, 0, 1))

    @property
    def gains(self) -> Floats:
        """How far each action moves each target in three spans."""
        return self.responses[0, -1]

    @cached_property
    def doubt(self) -> float:
        """The standard error of those gains, relative in every direction, by the jackknife."""
        folds = self.responses[1:, -1]
        errors = (folds - folds.mean(axis=0)) @ np.linalg.pinv(self.gains)
        radii = np.abs(np.linalg.eigvals(errors)).max(axis=1)
        return float(np.sqrt((len(folds) - 1) * np.mean(radii**2)))

    def variant(self, gain: Any = 1.0, later: float = 0.0, slower: float = 1.0) -> NDArray[Any]:
        """The plant with its actions stronger, dead times longer by a share, or lags longer."""
        laws = []
        for law, pace in zip(self.laws, self.paces, strict=True):
            laws.append(law := law.but(log_rate=law["log_rate"] - np.log(slower)))
            for j, source in enumerate(law.sources):
                if source < self.actions:
                    law["gain"][j] *= (factor := np.broadcast_to(gain, self.actions)[source])
                    law["unit_input"][:, j] *= factor
                    delay = law["delay"][j] + later * max(law["delay"][j], pace / 5, 2)
                    law["delay"][j] = np.clip(delay, 0, MEMORY - 2)
        return self.realised(laws)

    def folds(self) -> list[NDArray[Any]]:
        """The plant as fitted without each stretch of the log."""
        folds = [self.model.outputs[column].folds for column in self.columns]
        return [self.realised(laws) for laws in zip(*folds, strict=True)]

    def realised(self, laws: Any) -> NDArray[Any]:
        """Responses for C, whose sources count among the signals that are used."""
        responses = np.array([realise(law.vector) for law in laws], RESPONSE)
        responses["source"] = np.searchsorted(self.signals, responses["source"])
        return responses

    def is_linear(self, o: int) -> bool:
        law = self.laws[o]
        return not (law["units"] or law["bends"].any() or law["input_bends"].any())

    @cached_property
    def margins(self) -> dict[int, float]:
        """What is kept from the limits of each output that has any."""
        limited = (o for o, column in enumerate(self.columns) if column in self.wishes.limits)
        return {o: self._margin(o) for o in limited}

    def _margin(self, o: int) -> float:
        """From the 99th percentile of the log's errors of prediction, up to one response ahead."""
        i = self.actions + self.columns[o]
        series = Series(self.table, np.where(self._known[i], self.table[i], np.nan), self._ages)
        horizon = int(self.leads[o] + self.paces[o])
        errors = np.abs(self.laws[o].run(series, 0, horizon) - series.readings)
        late = self._ages >= min(2 * horizon, np.median(self._ages))
        return MARGIN * float(np.nanquantile(errors[late], 0.99))

    def _rest(self, o: int, law: Law, signals: Floats) -> float:
        """Where steady signals take an output in the end, under its usual load."""
        n = int(2 * self.memories[o]) + 2
        readings = np.append(self.usual[self.actions + self.columns[o]], np.full(n - 1, np.nan))
        series = Series(np.repeat(signals[:, None], n, axis=1), readings, np.arange(n))
        return float(law.but(load_varies=0).run(series, 0)[-1])

    @cached_property
    def _static(self) -> tuple[Floats, Floats]:
        """The targets' resting values under the usual signals, and their slopes by each signal."""
        count, steps = len(self.wishes.targets), 0.1 * np.eye(len(self.usual))[self.signals]
        ends = np.array(
            [
                [self._rest(o, self.laws[o], self.usual + step) for step in (0, *steps)]
                for o in range(count)
            ]
        )
        return ends[:, 0], (ends[:, 1:] - ends[:, :1]) / 0.1

    @property
    def _ranges(self) -> tuple[Floats, Floats]:
        ones = np.ones(len(self.signals) - self.actions)
        return np.append(self.low, -ones), np.append(self.high, ones)

    def reach(self, o: int) -> tuple[float, float]:
        """The least and the most at which a target can be held, by the law or any of its folds."""
        low, high = self._ranges
        rises, ends = self._static[1][o] > 0, []
        laws = self.laws[o], *self.model.outputs[self.columns[o]].folds
        for share in (0, 0.25, 0.5, 0.75, 1) if self.laws[o]["units"] else (0, 1):
            signals = self.usual.copy()
            signals[self.signals] = low + (high - low) * np.where(rises, share, 1 - share)
            ends += [self._rest(o, law, signals) for law in laws]
        return min(ends) - SLACK, max(ends) + SLACK

    def resting(self, targets: Floats) -> Floats:
        """Every signal, where the plant rests at these targets or as near as the bounds allow."""
        signals, m = self.usual.copy(), self.actions
        (_, slopes), count = self._static, len(targets)

        def misses(actions: Floats) -> Floats:
            signals[:m] = actions
            ends = [self._rest(o, self.laws[o], signals) for o in range(count)]
            sizes = np.maximum(1, np.abs(slopes).max(axis=1))
            return np.append((ends - targets) / sizes, 1e-3 * (actions - self.usual[:m]))

        signals[:m] = least_squares(
            misses, self.usual[:m], bounds=(self.low, self.high), max_nfev=20
        ).x
        ends = [self._rest(o, law, signals) for o, law in enumerate(self.laws)]
        signals[np.add(self.columns, m)] = np.clip(ends, -2, 2)
        for o in range(count):  # an integrator rests anywhere
            if self.memories[o] > 20 * self.span or abs(ends[o] - targets[o]) < SLACK:
                signals[m + self.columns[o]] = targets[o]
        return signals

    def covered(self, o: int) -> float:
        """How far from the log's middle a target may be."""
        return 1 + (BEYOND if self.is_linear(o) else BEYOND_A_BEND)

    def can_hold(self, targets: Floats) -> bool:
        """Whether several targets can be held at once."""
        if len(targets) == 1:
            return True
        (ends, slopes), (low, high) = self._static, self._ranges
        usual, size = self.usual[self.signals], np.maximum(1, np.abs(slopes).max(axis=1) / 10)
        bounds = low - usual, high - usual
        found = lsq_linear(slopes / size[:, None], (targets - ends) / size, bounds, "bvls")

        def misses(moves: Floats) -> Floats:
            (signals := self.usual.copy())[self.signals] += moves
            rests = [self._rest(o, self.laws[o], signals) for o in range(len(targets))]
            return (rests - targets) / size

        if not all(map(self.is_linear, range(len(targets)))):
            found = least_squares(misses, np.clip(found.x, *bounds), "2-point", bounds, "dogbox")
        return bool(np.abs(found.fun).max() < 2 * SLACK + 2 * self.doubt)
