"""`Controller`: from a log and targets to moves."""

import math
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np

from holler._checks import number
from holler.control import _solver
from holler.control.design import FASTER, limited, tuned, untuned
from holler.control.exporting import export
from holler.control.margins import made_safe
from holler.control.plant import Plant, Wishes
from holler.control.targets import Targets, as_finite, as_range, as_rate, by_place
from holler.control.tuning import tune
from holler.control.verdict import (
    Verdict,
    approach,
    duration,
    load_borne,
    span,
    step_figures,
    tolerances,
)
from holler.data import archive
from holler.data.arrays import Floats
from holler.data.errors import InsufficientData
from holler.data.stored import Exchange
from holler.data.task import require_log
from holler.data.transitions import Transitions
from holler.data.versions import Format
from holler.logs.names import bare_key
from holler.model.model import Model
from holler.model.responses import Responses
from holler.model.samples import names_of

MOST_DOUBT = 0.25  # the relative standard error of a gain past which a log is refused
LEAST_FIT = 0.3  # and the held-out R² below which it is
TEST_STEPS = 8  # in the test that a refusal asks for

Range = tuple[float | None, float | None]


class Controller:
    """A predictive controller that is identified from a log, and tunes and judges itself.

    Parameters
    ----------
    log : Transitions
        A step test, or a record under another controller whose set-point was changed.
    targets : dict
        The value at which to hold each of some readings.
    bounds : dict, optional
        ``(low, high)`` for an action. None, or no entry, is the log's own extreme.
    limits : dict, optional
        ``(low, high)`` for a reading, where either may be None. Limits come before targets.
    rates : dict, optional
        The largest move of an action in one step.
    speed : float, default 1
        From 0.1, calm, to 10, brisk. Above 1 it gives up to half of the stability margins.

    Raises
    ------
    InsufficientData
        If the log cannot support this. The message gives a test to run.

    Examples
    --------
    >>> heat = np.repeat(np.random.default_rng(0).uniform(0, 100, 12), 25)
    >>> warmth = np.convolve(heat, np.r_[[0] * 6, 0.05 * 0.9 ** np.arange(300)])[:301]
    >>> log = holler.Transitions(warmth[:-1], heat, warmth[1:], names=["T"], action_names=["Q"])
    >>> controller = holler.Controller(log, targets={"T": 30}, rates={"Q": 5})
    >>> round(controller.step({"T": 20}, applied={"Q": 40})["Q"], 6)
    45.0
    """

    _format = Format()

    def __init__(
        self,
        log: Transitions,
        targets: Mapping[str, float],
        bounds: Mapping[str, Range] | None = None,
        limits: Mapping[str, Range] | None = None,
        rates: Mapping[str, float] | None = None,
        *,
        speed: float = 1.0,
    ) -> None:
        self._ask(log, targets, bounds, limits, rates, speed)
        try:
            model = Responses.fit(log, np.random.default_rng(0), {*self._goals, *self._limits})
        except InsufficientData as refusal:
            self._refuse(str(refusal).split(": record")[0])
        plant = self._understand(model)
        self._require_evidence()
        self.targets.update(targets)
        design = untuned(plant)
        tuning = made_safe(design, plant, tune(design, plant), self.speed)
        if tuning is None:
            self._refuse("no tuning is stable on all the plants that would explain the log")
        self._adopt(tuning)

    def _ask(
        self, log: Transitions, targets: Any, bounds: Any, limits: Any, rates: Any, speed: float
    ) -> None:
        """Check the arguments, and note them by column."""
        require_log(log)
        self._log, self.speed = log, number(speed, "speed", 0.1, 10)
        names, width = names_of(log), log.observations.shape[1]
        self.actions, self._columns = tuple(names[:-width]), names[-width:]
        if log.actions.dtype.kind == "U":
            raise ValueError(
                f"{self.actions[0]} holds words, but a controller moves amounts: replace them with "
                "numbers, such as a relay's duty from 0 to 1"
            )
        if len(self.actions) > _solver.ACTIONS:
            raise ValueError(f"a controller takes up to {_solver.ACTIONS} actions")
        self._goals = by_place("targets", targets, self._columns, as_finite)
        self._limits = by_place("limits", limits, self._columns, as_range)
        self._bounds = by_place("bounds", bounds, self.actions, as_range)
        self._rates = by_place("rates", rates, self.actions, as_rate)
        for column in {*self._goals, *self._limits}:
            if log.periods[column]:
                raise ValueError(f"{self._columns[column]} wraps round: unwrap it in log and loop")
        if not self._goals:
            raise ValueError(f"give a target, such as targets={{{self._columns[0]!r}: 50}}")
        if len(self._goals) > len(self.actions):
            raise InsufficientData(
                f"{', '.join(self.actions)} cannot hold {len(self._goals)} targets at once: "
                "each needs an action of its own, so make the others limits"
            )

    def _understand(self, model: Responses) -> Plant:
        m = len(self.actions)
        low, high, rates = model.low[:m].copy(), model.high[:m].copy(), np.full(m, np.inf)
        for i, ends in self._bounds.items():
            low[i], high[i] = np.where(np.isinf(ends), (low[i], high[i]), ends)
            if not (low[i] < high[i] and low[i] < model.high[i] and model.low[i] < high[i]):
                self._refuse(
                    f"{self.actions[i]} is {span(model.low[i], model.high[i])} in the log, "
                    f"which says nothing of {span(*ends)}"
                )
        rates[list(self._rates)] = list(self._rates.values())
        for column in {*self._goals, *self._limits}:
            output = model.outputs.get(column)
            if output is None or min(output.law.sources, default=m) >= m:
                causes = " or ".join(self.actions)
                self._refuse(f"the log shows no effect of {causes} on {self._columns[column]}")
        wishes = Wishes(sorted(self._goals), self._limits, low, high, rates)
        self._plant = plant = Plant(self._log, model, wishes)
        self.model = Model._of(self._log, model, 0)
        self.readings = tuple(self._columns[column] for column in plant.read)
        self._targets = Targets(plant, self._columns, self._refuse)
        return plant

    def _require_evidence(self) -> None:
        plant = self._plant
        for column in plant.columns:
            if (score := plant.model.outputs[column].score) < LEAST_FIT:
                self._refuse(
                    f"the best model of {self._columns[column]} has a held-out R² of {score:.2f}"
                )
        strengths = np.linalg.svd(plant.gains, compute_uv=False)
        if not strengths[-1] > 1e-2 * strengths[0]:
            self._refuse(f"the log shows no way to move {' and '.join(self.targets)} apart")
        if not plant.doubt <= MOST_DOUBT:
            self._refuse(f"the log gives the plant's gain only to ±{plant.doubt:.0%}")

    def _refuse(self, why: str) -> NoReturn:
        """Raise, with a test that would give a better log."""
        log = self._log
        plant: Plant | None = getattr(self, "_plant", None)
        hold = duration(4 * plant.span if plant else max(50, len(log) // 4), log.period)
        tests = []
        for i, name in enumerate(self.actions):
            taken = log.actions.reshape(len(log), -1)[:, i].astype(float)
            least, middle, most = np.quantile(taken, (0.01, 0.5, 0.99))
            size = max(0.75 * (most - least), 0.2 * abs(middle)) or 1
            floor = 0 if least >= 0 else -np.inf  # such as a heater's, or a valve's
            low, high = self._bounds.get(i, (floor, 100 if most <= 100 else np.inf))
            middle = np.clip(middle, low, high)
            low, high = max(low, middle - size), min(high, middle + size)
            tests.append(f"{name} between {low:.3g} and {high:.3g}")
        steps = ", and then ".join(tests)
        raise InsufficientData(
            f"{why}. Record a step test in manual: step {steps}, as far as is safe, {TEST_STEPS} "
            f"times, and hold each step for {hold} or until the readings settle"
        ) from None

    def _adopt(self, tuning: Floats) -> None:
        plant, self._tuning = self._plant, tuning
        self._kept = {}
        for o, scaled in plant.margins.items():
            low, high = self._limits[column := plant.columns[o]]
            margin = scaled * plant.model.scale[plant.actions + column]
            if high - low <= 2 * margin:
                self._refuse(
                    f"{self._columns[column]} is predicted only to ±{margin:.2g}, "
                    f"too coarsely to keep it from {span(low, high)}"
                )
            self._kept[o] = np.array([low + margin, high - margin])
        self._unlimited = tuned(untuned(plant), plant, tuning)
        self._design = limited(self._unlimited, plant, self.targets.ranges, self._kept)
        self._solver = _solver.Solver(self._design)

    @property
    def targets(self) -> Targets:
        """The targets by name. Setting one takes effect at the next step, or raises."""
        return self._targets

    @targets.setter
    def targets(self, values: Mapping[str, float]) -> None:
        self._targets.update(values)

    @property
    def verdict(self) -> Verdict:
        """The held-out fit, the predicted response, and the errors that the loop tolerates."""
        plant, model, names = self._plant, self._plant.model, names_of(self._log)
        run = approach(plant, self.targets.scaled(), 24).run(self._design, plant.variant())
        times, overshoots = step_figures(run)
        ranges = dict(
            zip(names, zip(model.low.tolist(), model.high.tolist(), strict=True), strict=True)
        )
        notes = []
        for o, (name, target) in enumerate(self.targets.items()):
            if not ranges[name][0] <= target <= ranges[name][1]:
                notes.append(
                    f"The target of {name} is outside the log, where the model is untested."
                )
            if abs(end := run.outputs[-1, o] - target) > 0.02 * np.ptp(ranges[name]):
                notes.append(f"Bounds or limits will hold {name} at about {target + end:.4g}.")
        return Verdict(
            {self._columns[column]: model.outputs[column].score for column in plant.columns},
            dict(zip(self.targets, times.tolist(), strict=True)),
            dict(zip(self.targets, overshoots.tolist(), strict=True)),
            *self._tolerances,
            plant.doubt,
            float(plant.delay),
            {name: ranges[name] for name in (*self.actions, *self.readings)},
            dict(zip(self.targets, map(tuple, self.targets.ranges.tolist()), strict=True)),
            {
                self._columns[plant.columns[o]]: tuple(ends.tolist())
                for o, ends in self._kept.items()
            },
            self._loads_borne,
            notes,
            self._log.period,
        )

    @cached_property
    def _tolerances(self) -> tuple[tuple[float, float], tuple[float, float]]:
        return tolerances(self._unlimited, self._plant)

    @cached_property
    def _loads_borne(self) -> dict[str, tuple[str, float]]:
        plant, found = self._plant, {}
        for o in plant.margins:
            action, load = load_borne(self._unlimited, plant, o)
            found[self._columns[plant.columns[o]]] = self.actions[action], load
        return found

    def step(self, readings: Any, applied: Any = None) -> Any:
        """Take one period's readings, and return the actions to apply until the next.

        Parameters
        ----------
        readings : dict or array_like
            By name, which gives a dict; or in the order of ``self.readings`` or of the log's
            columns, which gives an array in the order of ``self.actions``.
        applied : dict or array_like, optional
            What was really applied over the last period, if that was not the last move.

        Raises
        ------
        ValueError
            If a reading has been missing or faulty for more than five steps in a row, or has
            stood still for two responses after the moves should have changed it.
        """
        by_name = hasattr(readings, "keys")
        if by_name:
            values = np.array([_reading(readings, name, self._columns) for name in self.readings])
        else:
            values = np.array([_number(value) for value in np.array(readings, object).flat])
            if len(values) == len(self._columns):
                values = values[self._plant.read]
            elif len(values) != len(self.readings):
                raise ValueError(
                    f"readings must be {', '.join(self.readings)}, not {len(values)} numbers"
                )
        if applied is not None:
            self._apply(applied)
        status = self._solver.step(values, self._targets.array)
        if status == _solver.FAULTY_READING:
            name, value = self.readings[self._solver.culprit], values[self._solver.culprit]
            why = "missing or no number" if np.isnan(value) else f"an implausible {value:g}"
            raise ValueError(f"the reading {name!r} is {why}, and the model cannot stand in for it")
        if status == _solver.STUCK_READING:
            name, value = self.readings[self._solver.culprit], values[self._solver.culprit]
            raise ValueError(
                f"the reading {name!r} stays at {value:g}, where the model says that it must have "
                f"moved: check its sensor, and that {' and '.join(self.actions)} took effect"
            )
        if status:
            raise FloatingPointError("no plan could be found, and the last move still stands")
        move = self._solver.move or []
        return dict(zip(self.actions, move, strict=True)) if by_name else np.array(move)

    def _apply(self, applied: Any) -> None:
        if hasattr(applied, "keys"):
            values = np.array(self._solver.move or [np.nan] * len(self.actions))
            for i, value in by_place("applied", dict(applied), self.actions, as_finite).items():
                values[i] = value
        else:
            values = np.array(applied, float).ravel()
        if len(values) != len(self.actions) or self._solver.applied(values):
            raise ValueError(
                f"applied must be {', '.join(self.actions)} near their bounds, not {applied!r}"
            )

    def reset(self) -> None:
        """Forget the loop's past, as before switching on again. The targets stay."""
        self._solver.reset()

    def export(self, path: archive.StrPath) -> list[Path]:
        """Write the controller as a C99 file, with its header beside it, and return both paths."""
        return export(
            path, self._design, self.readings, self.targets, self.actions, self._log.period
        )

    def save(self, path: archive.StrPath) -> None:
        """Write a file that ``holler.load`` opens as this controller after a ``reset``."""
        header, arrays = self.model._contents()

        def ranges(by_place: dict[int, tuple[float, float]], names: Any) -> dict[str, Any]:
            return {
                names[i]: [x if np.isfinite(x) else None for x in ends]
                for i, ends in by_place.items()
            }

        header["settings"] = {
            "targets": dict(self.targets),
            "bounds": ranges(self._bounds, self.actions),
            "limits": ranges(self._limits, self._columns),
            "rates": {self.actions[i]: rate for i, rate in self._rates.items()},
            "speed": self.speed,
        }
        self._format.write(path, "Controller", header, arrays | {"tuning": self._tuning})

    @classmethod
    def _from_archive(cls, saved: archive.Archive) -> Self:
        self, (log, model) = object.__new__(cls), Model._from_archive(saved)._parts
        assert isinstance(model, Responses)
        self._ask(log, **saved.header["settings"])
        self._understand(model)
        self.targets.update(saved.header["settings"]["targets"])
        self._adopt(Exchange(saved.arrays)("tuning", FASTER, within=(-50, 50)))
        return self


def _reading(readings: Any, name: str, columns: list[str]) -> float:
    """NaN for anything but a number. A key may be spelt loosely, unless it names another column."""
    try:
        if name not in readings:
            others = set(readings.keys()).difference(columns)
            (name,) = (key for key in others if bare_key(str(key)) == bare_key(name))
        return _number(readings[name])
    except (TypeError, ValueError):
        return math.nan


def _number(reading: Any) -> float:
    try:
        return float(reading)
    except (TypeError, ValueError, OverflowError):
        return math.nan
