"""The ensemble as a ``Model``'s predictor, for logs in which one observation is the whole state."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from holler.data.arrays import Floats
from holler.data.errors import InsufficientData
from holler.data.faults import find_faults, without_faults
from holler.data.stored import Exchange
from holler.data.transitions import MAX_LEVELS, Transitions, periods_of, replaced, short_way
from holler.metric.columns import relevance
from holler.model._networks import MAX_FEATURES, MAX_VARIABLES
from holler.model.ensemble import Ensemble, fit_ensemble
from holler.model.excitation import require_excitation
from holler.model.polynomials import written_out
from holler.model.responses import FEWEST_STEPS, JUNK, OUTPUT
from holler.model.samples import latest_sound
from holler.model.saving import exchange_ensemble
from holler.model.scales import ActionScales, Scales, Singles, singles
from holler.model.terms import value_of
from holler.model.trend import fit_trend

PLAIN = 0.05  # the share of a column's changes that a trend may miss, if the state is all in view
GLANCE = 500  # rows on which that is judged
TREND_ROWS = 1500  # of a large log; more make its equations truer, and slower to find


class Coding(NamedTuple):
    """How a log's actions and observations become the ensemble's."""

    actions: ActionScales
    first: Floats  # what to take from each part of an action, so that labels count from 0
    periods: Floats  # a column with one becomes its cosine, and its sine follows the last column
    words: tuple[str, ...] = ()  # the labels, if they are not numbers

    @classmethod
    def of(cls, log: Transitions) -> "Coding":
        """Labels are words, or a few whole numbers with no gaps. The rest are amounts."""
        periods = periods_of(log)
        if words := _words(log):
            return cls(ActionScales(labels=np.array([len(words)])), np.zeros(1), periods, words)
        flat = log.actions.reshape(len(log), -1).astype(float)
        low, high = flat.min(axis=0), flat.max(axis=0)
        if log.discrete and (count := len(np.unique(flat))) == high[0] - low[0] + 1 <= MAX_LEVELS:
            return cls(ActionScales(labels=np.array([count])), low, periods)
        return cls(ActionScales((low + high) / 2, (high - low) / 2), np.zeros_like(low), periods)

    @property
    def sources(self) -> NDArray[np.intp]:
        """The observed column behind each variable."""
        return np.append(np.arange(len(self.periods)), np.flatnonzero(self.periods))

    @property
    def fits(self) -> bool:
        """Whether networks have room for it."""
        return len(self.sources) <= MAX_VARIABLES and self.actions.features <= MAX_FEATURES

    def variables(self, observations: Floats) -> Floats:
        wraps, plain = self.periods > 0, observations.copy()
        angles = 2 * np.pi * observations[:, wraps] / self.periods[wraps]
        plain[:, wraps] = np.cos(angles)
        return np.hstack([plain, np.sin(angles)])

    def observations(self, variables: Floats, near: Floats) -> Floats:
        """Undo that, with each angle within half a turn of ``near``."""
        wraps, (plain, sines) = self.periods > 0, np.split(variables, [len(self.periods)], axis=-1)
        angles = np.arctan2(sines, plain[..., wraps]) * self.periods[wraps] / (2 * np.pi)
        plain[..., wraps] = near[wraps] + short_way(angles - near[wraps], self.periods[wraps])
        return plain

    def features(self, actions: NDArray[Any]) -> Singles:
        flat = actions.reshape(len(actions), -1)
        if self.words or flat.dtype.kind == "U":
            places = {word: i for i, word in enumerate(self.words)}
            flat = np.array([[places.get(word, np.nan)] for word in flat[:, 0].tolist()])
        flat = flat - self.first
        features = self.actions.encode(flat.round() if len(self.actions.labels) else flat)
        known = features.sum(axis=1) == self.actions.parts if len(self.actions.labels) else True
        if (strange := ~(known & np.isfinite(flat).all(axis=1))).any():
            raise ValueError(f"the model has never seen the action {actions[strange][0]}")
        return features

    def steps(self, log: Transitions) -> tuple[Transitions, Singles]:
        """The log in terms of variables, and its actions' features."""
        features = self.features(log.actions)
        before, after = self.variables(log.observations), self.variables(log.next_observations)
        return Transitions(before, features, after, None, log.terminated, log.truncated), features


def _words(log: Transitions) -> tuple[str, ...]:
    return tuple(np.unique(log.actions).tolist()) if log.actions.dtype.kind == "U" else ()


def shows_state(log: Transitions) -> bool:
    """A quick test: whether a step's changes follow closely from its observation and its action."""
    log = without_faults(log)
    if len(log) < FEWEST_STEPS or not (coding := Coding.of(log)).fits:
        return False
    steps, features = coding.steps(log[:: -(-len(log) // GLANCE)])
    scales = Scales.of(steps, np.isin(coding.sources, relevance(log).kept))
    states = scales.states(steps.observations)[:, scales.gain > 0].astype(float)

    def missed(inputs: Floats, change: Floats) -> float:
        errors = change - value_of(fit_trend(inputs, change, states.shape[1]), inputs)
        return float(errors.var() / (change.var() + 1e-300))

    changes = steps.changes.T[scales.most > 0]
    shares = [missed(np.hstack([states, features]), change) for change in changes]
    return bool(shares and np.median(shares) < PLAIN) and any(
        missed(states, change) > 2 * share + 1e-4
        for change, share in zip(changes, shares, strict=True)
    )


@dataclass(frozen=True)
class Markov:
    """Columns that the metric finds to carry no state are junk. The others are outputs."""

    ensemble: Ensemble
    coding: Coding
    middle: Floats  # of each observed column's range, by which an angle is given its usual form
    held_out = np.nan

    @classmethod
    def around(cls, ensemble: Ensemble, coding: Coding, log: Transitions) -> Self:
        """A predictor around an ensemble that is already fitted to a log."""
        seen = without_faults(log).observations
        middle, periods = (seen.min(axis=0) + seen.max(axis=0)) / 2, coding.periods
        halves = np.where(periods, periods / 2, 1)
        return cls(ensemble, coding, halves * np.round(middle / halves))

    @classmethod
    def fit(cls, log: Transitions, rng: Generator) -> Self:
        log = without_faults(log)
        if len(log) < FEWEST_STEPS:
            raise InsufficientData(f"a model needs {FEWEST_STEPS} steps, and the log has fewer")
        coding, columns = Coding.of(log), relevance(log).kept.tolist()
        if not columns:
            raise InsufficientData("every reading is noise or a clock, or never moves")
        if not coding.fits:
            raise InsufficientData(
                f"a model of steps takes up to {MAX_VARIABLES} columns and {MAX_FEATURES} actions"
            )
        labels = np.searchsorted(coding.words, log.actions) if coding.words else log.actions
        require_excitation(replaced(log, actions=labels), columns)
        return cls.on(log, coding, columns, rng)

    @classmethod
    def on(cls, log: Transitions, coding: Coding, columns: Sequence[int], rng: Generator) -> Self:
        """Fit these columns of a log that holds no fault codes."""
        steps, features = coding.steps(log)
        scales = Scales.of(steps, np.isin(coding.sources, columns))
        ensemble = fit_ensemble(steps, features, scales, None, rng, TREND_ROWS)
        return cls.around(ensemble, coding, log)

    @property
    def _modelled(self) -> NDArray[np.bool_]:
        return self.ensemble.scales.gain[: len(self.middle)] > 0

    @property
    def roles(self) -> list[str]:
        return [OUTPUT if modelled else JUNK for modelled in self._modelled]

    def free_run(self, log: Transitions, warmup: int) -> Floats:
        return self._runs(log, warmup, apart=False)[0]

    def doubt(self, log: Transitions, warmup: int) -> Floats:
        runs = self._runs(log, warmup, apart=True)
        return short_way(runs - runs[0], self.coding.periods).std(axis=0, ddof=1)

    def _runs(self, log: Transitions, warmup: int, apart: bool) -> Floats:
        """The run of each member, or one of their mean steps. All episodes run side by side."""
        model, (sound, acted) = self.ensemble, np.ones((2, len(log)), bool)
        for fault in find_faults(log):
            (acted if fault.part == "action" else sound)[fault.rows] = False
        # A fault code is no action: the last sound one stands in for it.
        features = self.coding.features(log.actions[latest_sound(acted)])
        seen = model.scales.states(self.coding.variables(log.observations))
        own, lengths = np.arange(len(model.members) if apart else 1), log.episode_lengths
        runs, rows = np.zeros((len(own), *seen.shape), np.float32), np.cumsum(lengths) - lengths
        for age in range(lengths.max()):
            rows, lengths = rows[lengths > age], lengths[lengths > age]
            read = (age == 0) | (age <= warmup) & sound[rows]
            states = np.where(read[:, None], seen[rows], runs[:, rows - 1])
            inputs = singles(np.concatenate(states), np.tile(features[rows], (len(own), 1)))
            after = model.stepper.outcomes(inputs)[..., : seen.shape[1]]
            after = after.reshape(-1, *states.shape)
            runs[:, rows] = after[own, own] if apart else model.scales.mean(after)
            rows = rows + 1
        return self._observed(runs, log.next_observations)

    def _observed(self, states: Singles, others: Floats) -> Floats:
        variables = self.ensemble.scales.observations(states)
        return np.where(self._modelled, self.coding.observations(variables, self.middle), others)

    def begin(self, history: Transitions, rng: Generator) -> Callable[[Any], tuple[Floats, bool]]:
        """An episode follows one member, with all of its noise."""
        model, start = self.ensemble, history.next_observations[-1]
        state = model.scales.states(self.coding.variables(start[None]))
        member, dim = rng.integers(len(model.members)), state.shape[1]
        spreads = np.where(model.scales.is_flag, 1, 1 / model.noise)

        def step(action: Any) -> tuple[Floats, bool]:
            nonlocal state
            inputs = singles(state, self.coding.features(np.asarray(action)[None]))
            draws = singles(spreads * rng.standard_normal((1, dim)))
            outcome = model.stepper.outcomes(inputs, draws)[member]
            state, ended = outcome[:, :dim], rng.random() < model.ending_chances(outcome)[0]
            return self._observed(state[0], start), bool(ended)

        return step

    def delays(self) -> dict[int, dict[int, float]]:
        at_once = dict.fromkeys(range(self.coding.actions.parts), 0.0)
        return dict.fromkeys(np.flatnonzero(self._modelled).tolist(), at_once)

    def equations(self, names: list[str], period: float | None) -> list[str]:
        """Of each variable's change in one step."""
        actions, first, periods, words = self.coding
        acts, seen = names[: actions.parts], names[actions.parts :]
        variables = [
            f"{'cos' if i == column else 'sin'}({seen[column]})"
            if periods[column]
            else seen[column]
            for i, column in enumerate(self.coding.sources)
        ]
        labels = [
            f"[{name} = {words[i] if words else int(low + i)}]"
            for name, low, count in zip(acts, first, actions.labels, strict=False)
            for i in range(count)
        ]
        return written_out(self.ensemble, actions, variables + (labels or acts))

    @classmethod
    def exchange(cls, io: Exchange, own: Self | None, log: Transitions) -> Self:
        coding, parts = own.coding if own else None, log.actions[0].size
        given = coding.actions if coding else None
        labels = io.field(given, "labels", int, None, within=(1, MAX_FEATURES))
        middle, reach = (
            io.field(given, name, float, 0 if len(labels) else parts)
            for name in ("middle", "reach")
        )
        if len(labels) not in (0, parts):
            raise ValueError("the labels do not fit the log's actions")
        coding = Coding(
            ActionScales(middle, reach, labels),
            io.field(coding, "first", float, parts),
            io.field(coding, "periods", float, log.observations.shape[1], within=(0, 1e300)),
            _words(log),
        )
        sizes = len(coding.sources), coding.actions.features
        return cls.around(exchange_ensemble(io, own.ensemble if own else None, *sizes), coding, log)
