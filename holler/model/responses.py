"""A model with history: each reading that the actions move has a response to delayed inputs."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from holler.data.arrays import Floats
from holler.data.errors import InsufficientData
from holler.data.faults import without_faults
from holler.data.stored import Exchange
from holler.data.transitions import Transitions
from holler.model import structure
from holler.model._identify import INPUTS, run_on
from holler.model.equations import equation
from holler.model.excitation import is_step_test, require_excitation
from holler.model.heldout import FOLDS, Tested, horizon_of, tested
from holler.model.laws import FOREVER, LONGEST_DELAY, Law, Series, limits
from holler.model.samples import names_of, samples, thinned

ROLES = OUTPUT, DISTURBANCE, SET_POINT, JUNK = "output", "disturbance", "set-point", "junk"
FEWEST_STEPS = 50
_SET_POINT = re.compile(r"(?<![a-z])(sp|sv|set ?point|ref|reference|target|sollwert)(?![a-z])")


@dataclass(frozen=True)
class Responses:
    """Signals are the actions and then the observed columns. ``outputs`` is keyed by column."""

    low: Floats  # of each signal in the log
    high: Floats
    roles: list[str]  # of each observed column
    outputs: dict[int, Tested]

    @property
    def actions(self) -> int:
        return len(self.low) - len(self.roles)

    @property
    def centre(self) -> Floats:
        return (self.low + self.high) / 2

    @property
    def scale(self) -> Floats:
        return np.where(self.high > self.low, (self.high - self.low) / 2, 1)

    @property
    def held_out(self) -> float:
        return float(np.mean([output.score for output in self.outputs.values()]))

    @classmethod
    def fit(cls, log: Transitions, rng: Generator, only: Collection[int] | None = None) -> Self:
        """With ``only``, those columns are modelled for control and the others roughly."""
        if len(log) < FEWEST_STEPS:
            raise InsufficientData(
                f"the log has {len(log)} steps, and a model needs {FEWEST_STEPS} or more: "
                "record several hundred, with steps in each action"
            )
        table, known, ages = samples(log)
        names, m = names_of(log), len(table) - log.observations.shape[1]
        if m > INPUTS:
            raise InsufficientData(f"a model with history takes up to {INPUTS} actions, not {m}")
        self = cls(table.min(axis=1), table.max(axis=1), [JUNK] * (len(table) - m), {})
        table = self._scaled(table)
        for column in range(len(self.roles)):
            named = _SET_POINT.search(
                re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", names[m + column]).lower()
            )
            if column not in (only or ()) and (named or self._is_followed(table, m + column)):
                self.roles[column] = SET_POINT
        moving = [c for c, role in enumerate(self.roles) if role == JUNK and np.ptp(table[m + c])]
        leads = [
            c for c, role in enumerate(self.roles) if role == SET_POINT and np.ptp(table[m + c])
        ]
        # A set-point that moves frees an action, however gently.
        if moving and len(leads) < m and not is_step_test(sound := without_faults(log), moving):
            require_excitation(sound, moving)

        stride, rows, signals, readings, ages = thinned(table, known, ages, m, moving)
        series = {c: Series(signals, readings[m + c], ages) for c in moving}
        orders = {c: [structure.unforced(series[c])] for c in moving if _has_memory(series[c], m)}
        rough = {c: law for c in orders if (law := structure.rough(series[c], orders[c], m))}
        others = [m + c for c in moving if c not in rough]
        for column, law in rough.items():
            own = series[column]
            law = structure.with_disturbances(law, own, others)
            if only is None or column in only:
                sources = sorted({*range(m), *law.sources})
                so_far = orders[column][: 1 if len(sources) > m else None]
                law = structure.better(own, law, structure.linear(own, so_far, sources))
            found = tested(law, own, horizon_of(law, own))
            if only is None or column in only:
                found = structure.nonlinear(found, own, m, rng)
            if only is None and not _is_fed_back(found.law, own, m):
                found = structure.for_free_runs(found, law, own, rng)
            self.outputs[column] = found.at_full_rate(own, stride, rows)
            self.roles[column] = OUTPUT
            for source in law.sources:
                if source >= m:
                    self.roles[source - m] = DISTURBANCE
        if not self.outputs:
            raise InsufficientData(f"no reading in the log responds to {', '.join(names[:m])}")
        return self

    def _scaled(self, table: Floats) -> Floats:
        return (table - self.centre[:, None]) / self.scale[:, None]

    def _is_followed(self, table: Floats, signal: int) -> bool:
        """Whether a column moves in rare steps, which an action jumps at and a reading follows."""
        steps = np.flatnonzero(np.diff(table[signal]))
        if not 0 < len(steps) < table.shape[1] / 20:
            return False
        moves = np.abs(np.diff(table[: self.actions]))
        raw = table * self.scale[:, None] + self.centre[:, None]
        gaps = np.median(np.abs(raw - raw[signal]), axis=1)
        gaps[signal] = np.inf
        reacts = (moves[:, steps].mean(axis=1) > 2 * moves.mean(axis=1)).any()
        return bool(reacts and gaps[self.actions :].min() < 0.2 * self.scale[signal])

    def free_run(self, log: Transitions, warmup: int) -> Floats:
        table, known, ages = samples(log)
        return self._run(table, known, ages, warmup)[self.actions :, ages > 0].T

    def doubt(self, log: Transitions, warmup: int) -> Floats:
        table, known, ages = samples(log)
        runs = np.array([self._run(table, known, ages, warmup, fold) for fold in range(FOLDS)])
        return (runs - runs[0]).std(axis=0, ddof=1)[self.actions :, ages > 0].T

    def _run(
        self,
        table: Floats,
        known: NDArray[Any],
        ages: NDArray[Any],
        warmup: int,
        fold: int | None = None,
    ) -> Floats:
        signals, table = self._scaled(table), table.copy()
        for column, output in self.outputs.items():
            i = self.actions + column
            series = Series(signals, np.where(known[i], signals[i], np.nan), ages)
            laws = output.members if fold is None else [output.folds[fold]]
            run = np.mean([law.run(series, warmup) for law in laws], axis=0)
            table[i] = run * self.scale[i] + self.centre[i]
        return table

    def begin(self, history: Transitions, rng: Generator) -> Callable[[Any], tuple[Floats, bool]]:
        """Readings that are not outputs stay as they last were."""
        table, _, ages = samples(history)
        m, last, signals = self.actions, table[:, -1], self._scaled(table)
        runs: dict[int, list[tuple[Law, Floats]]] = {}  # each law, with its hidden states
        for column, output in self.outputs.items():
            past = Series(signals, signals[m + column], ages)
            runs[m + column] = [(law, law.states_after(past)) for law in output.members]
        reach = 2 + int(max(law["delay"].max() for own in runs.values() for law, _ in own))

        def step(action: Any) -> tuple[Floats, bool]:
            nonlocal signals
            signals[:m, -1] = (action - self.centre[:m]) / self.scale[:m]
            series, after = Series(signals, signals[0], np.arange(signals.shape[1])), last.copy()
            for i, own in runs.items():
                reading = np.mean([run_on(law.vector, series, states) for law, states in own])
                after[i] = reading * self.scale[i] + self.centre[i]
            signals = np.hstack([signals[:, -reach:], signals[:, -1:]])
            return after[m:], False

        return step

    def delays(self) -> dict[int, dict[int, float]]:
        return {
            column: dict(zip(output.law.sources, output.law["delay"].tolist(), strict=False))
            for column, output in self.outputs.items()
        }

    def equations(self, names: list[str], period: float | None) -> list[str]:
        return [
            equation(output.law, self.actions + column, names, self.scale, period or 1.0)
            for column, output in self.outputs.items()
        ]

    @classmethod
    def exchange(cls, io: Exchange, own: Self | None, log: Transitions) -> Self:
        width, signals = log.observations.shape[1], len(names_of(log))
        own = own or cls(np.zeros(signals), np.zeros(signals), [JUNK] * width, {})
        roles = io("roles", np.array([*map(ROLES.index, own.roles)]), within=(0, len(ROLES) - 1))
        outputs = {}
        for column in np.flatnonzero(roles == 0).tolist():
            blank = Tested(Law(), [Law()] * FOLDS, np.zeros(0), np.zeros(0, np.int64), 0, 0.0, 0.0)
            was = own.outputs.get(column, blank)
            with io.part(str(column)) as part:
                vectors = part("laws", np.array([law.vector for law in (was.law, *was.folds)]))
                law, *folds = (_checked(Law(vector), signals) for vector in vectors)
                runs = part("runs", was.runs, None)
                rows = part("rows", was.rows, len(runs), within=(0, 2 * len(log)))
                horizon = part("horizon", was.horizon, within=(1, FOREVER))
                scores = part("error", was.error), part("score", was.score)
            outputs[column] = Tested(law, folds, runs, rows, horizon, *scores)
        return cls(io("low", own.low), io("high", own.high), [ROLES[i] for i in roles], outputs)


def _checked(law: Law, signals: int) -> Law:
    """A saved law, if C can run it."""
    low, high = limits(FOREVER)
    sources = law["source"]
    if (
        not ((low <= law.vector) & (law.vector <= high)).all()
        or sources.max() >= signals
        or sources.min() < 0
    ):
        raise ValueError("a response is out of range")
    return law


def _has_memory(series: Series, actions: int) -> bool:
    """A quick test, which spares white noise a fit: whether it follows itself or an action."""
    reading = np.nan_to_num(series.readings - np.nanmean(series.readings))
    spectrum = np.fft.rfft(reading, 2 * len(reading))
    for cause in (reading, *series.signals[:actions]):
        cause = cause - cause.mean()
        shared = np.fft.irfft(spectrum * np.fft.rfft(cause, 2 * len(reading)).conj())
        chance = np.sqrt((cause @ cause) * (reading @ reading) / len(reading))
        if np.abs(shared[1 : min(len(reading) // 4, LONGEST_DELAY)]).max() > 5 * chance:
            return True
    return False


def _is_fed_back(law: Law, series: Series, actions: int) -> bool:
    """Whether actions react to surprises in a reading. A fit to free runs would then be biased."""
    errors, moves = law.errors(series)[1:], np.sign(np.diff(series.signals[:actions]))
    chance = np.sqrt(np.square(moves) @ np.square(errors))
    return bool((np.abs(moves @ errors) > 4 * chance).any())
