"""`Model`: what a log says will happen next, whichever kind of predictor says it best."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol, Self

import gymnasium as gym
import numpy as np
from numpy.random import Generator

from holler._checks import whole
from holler.data import archive
from holler.data.arrays import Floats
from holler.data.errors import InsufficientData
from holler.data.faults import sound_steps
from holler.data.stored import Exchange
from holler.data.task import RewardFunction, require_log
from holler.data.transitions import Transitions, periods_of, replaced, short_way, steps_into_episode
from holler.data.versions import Format
from holler.model._identify import INPUTS
from holler.model.environment import ModelEnv
from holler.model.markov import Markov, shows_state
from holler.model.responses import OUTPUT, Responses
from holler.model.samples import names_of

GOOD_ENOUGH = 0.95  # the held-out R² at which no other kind of predictor is tried
TRIAL_RUN = 25  # steps of the runs that choose a kind; over more, chaos would hide the better
FEW_COLUMNS = 6  # a wider task with endings is spared the responses, which are slow and never end


class Predictor(Protocol):
    """A fitted model of one kind. Its signals are the actions and then the observed columns."""

    @property
    def roles(self) -> list[str]:
        """Of each observed column. Only the outputs are predicted."""

    @property
    def held_out(self) -> float:
        """The R² of its own free runs on rows that it had not seen, or NaN."""

    @classmethod
    def fit(cls, log: Transitions, rng: Generator) -> Self:
        """Raises ``InsufficientData`` if the log does not suit this kind."""

    def free_run(self, log: Transitions, warmup: int) -> Floats:
        """As ``Model.simulate``."""

    def doubt(self, log: Transitions, warmup: int) -> Floats:
        """As ``Model.uncertainty``."""

    def begin(self, history: Transitions, rng: Generator) -> Callable[[Any], tuple[Floats, bool]]:
        """A function that goes on from part of one episode: action -> (observation, terminated)."""

    def delays(self) -> dict[int, dict[int, float]]:
        """In steps, by the column of each output and then the signal of each input."""

    def equations(self, names: list[str], period: float | None) -> list[str]:
        """One line for each output."""

    @classmethod
    def exchange(cls, io: Exchange, own: Self | None, log: Transitions) -> Self:
        """Save ``own``, or load one if that is None."""


KINDS: dict[str, type[Predictor]] = {"responses": Responses, "markov": Markov}


class Model:
    """A simulator learned from a log.

    It finds dead times, order and hidden states, what each column is, and any nonlinearity that
    improves its free runs over rows that it was not fitted on. Where each observation is the
    whole state, as in most Gymnasium tasks, it is the ensemble that ``Agent`` plans in, which also
    has noise and ends episodes.

    Parameters
    ----------
    seed : int, optional

    Examples
    --------
    >>> heat = np.repeat(np.random.default_rng(0).uniform(0, 100, 12), 25)
    >>> warmth = np.convolve(heat, np.r_[[0] * 6, 0.05 * 0.9 ** np.arange(300)])[:301]
    >>> log = holler.Transitions(warmth[:-1], heat, warmth[1:], names=["T"], action_names=["Q"])
    >>> model = holler.Model(seed=0).fit(log)
    >>> print(model.equations())
    T = 0.5 exp(-5 s) / (9.49 s + 1) · Q
    """

    _format = Format()

    def __init__(self, seed: int | None = None) -> None:
        self.seed = None if seed is None else whole(seed, "seed")
        self._fitted: tuple[Transitions, Predictor] | None = None

    @classmethod
    def _of(cls, log: Transitions, predictor: Predictor, seed: int | None = None) -> Self:
        """A model around a predictor that is already fitted to a log."""
        model = cls(seed)
        model._fitted = log, predictor
        return model

    def fit(self, log: Transitions) -> Self:
        """Learn from a log. Raises ``InsufficientData`` if it does not show what the actions do."""
        require_log(log)
        rng, found, refusals = np.random.default_rng(self.seed), [], []
        for kind in _kinds(log):
            try:
                found.append(kind.fit(log, rng))
            except InsufficientData as refusal:
                refusals.append(refusal)
            if found and found[0].held_out >= GOOD_ENOUGH:
                break
        if not found:
            raise refusals[0]
        best = found[0] if len(found) == 1 else max(found, key=lambda p: _trial(p, log, rng))
        self._fitted = log, best
        return self

    @property
    def _parts(self) -> tuple[Transitions, Predictor]:
        if self._fitted is None:
            raise AttributeError("this Model has not been fitted: call fit(log) first")
        return self._fitted

    @property
    def roles_(self) -> dict[str, str]:
        """What each observed column is: "output", "disturbance", "set-point" or "junk"."""
        log, predictor = self._parts
        return dict(zip(names_of(log)[-len(predictor.roles) :], predictor.roles, strict=True))

    @property
    def delays_(self) -> dict[str, dict[str, float]]:
        """Dead times in steps, as ``delays_[output][input]``. 0 shows in the very next reading."""
        log, predictor = self._parts
        names, columns = names_of(log), list(self.roles_)
        return {
            columns[column]: {names[signal]: round(delay, 2) for signal, delay in inputs.items()}
            for column, inputs in predictor.delays().items()
        }

    def equations(self) -> str:
        """One line for each output. Time is in seconds, or in steps if the log has no period."""
        log, predictor = self._parts
        return "\n".join(predictor.equations(names_of(log), log.period))

    def simulate(self, log: Transitions, warmup: int | None = None) -> Floats:
        """Run free on a log's actions, and return an array like its ``next_observations``.

        The first ``warmup`` steps of each episode set the hidden state, and are predicted one step
        ahead. By default that is 50, or a quarter of the longest episode if less. Columns that are
        not outputs are taken from the log.
        """
        return self._over(log, self._parts[1].free_run, warmup)

    def uncertainty(self, log: Transitions, warmup: int | None = None) -> Floats:
        """How unsure ``simulate`` is: the standard deviation among its several fits' free runs.

        It grows away from the data. It leaves out noise, and any error that all the fits share.
        """
        return self._over(log, self._parts[1].doubt, warmup)

    def _over(
        self, log: Transitions, runner: Callable[[Transitions, int], Floats], warmup: int | None
    ) -> Floats:
        own = self._parts[0]
        run = runner(_like(log, own), _warmup(log, warmup))
        if log.names and own.names and set(log.names) == set(own.names):
            return run[:, [own.names.index(name) for name in log.names]]
        return run

    def score(self, log: Transitions, warmup: int | None = None) -> float:
        """The R² of that free run after the warm-up, averaged over the outputs."""
        return _score(self._parts[1], _like(log, self._parts[0]), _warmup(log, warmup))

    def as_env(
        self, reward: RewardFunction | None = None, max_steps: int = 200
    ) -> gym.Env[Any, Any]:
        """A Gymnasium env that starts from logged states.

        ``reward(observations, actions, next_observations)`` takes batches. Without it, rewards
        are 0.
        """
        log, predictor = self._parts
        return ModelEnv(log, predictor.begin, reward, whole(max_steps, "max_steps", 1))

    def save(self, path: archive.StrPath) -> None:
        """Write the model and its log to a file that ``holler.load`` opens."""
        self._format.write(path, "Model", *self._contents())

    def _contents(self) -> tuple[dict[str, Any], dict[str, Any]]:
        log, predictor = self._parts
        with (io := Exchange()).part("model") as part:
            predictor.exchange(part, predictor, log)
        fields = log.__getstate__()
        arrays = {
            f"log.{k}": fields.pop(k) for k in list(fields) if isinstance(fields[k], np.ndarray)
        }
        kind = next(name for name, kind in KINDS.items() if type(predictor) is kind)
        return {"seed": self.seed, "predictor": kind, "log": fields}, io.arrays | arrays

    @classmethod
    def _from_archive(cls, saved: archive.Archive) -> Self:
        io = Exchange(saved.arrays)
        with io.part("log") as part:
            log = Transitions(**(saved.header["log"] | part.arrays))
        with io.part("model") as part:
            predictor = KINDS[saved.header["predictor"]].exchange(part, None, log)
        return cls._of(log, predictor, saved.header["seed"])


def _kinds(log: Transitions) -> Iterator[type[Predictor]]:
    """Those worth a fit, likeliest first. A task's log has rewards, endings or words as actions."""
    is_task = log.rewards is not None or log.terminated.any() or log.actions.dtype.kind == "U"
    is_wide = log.terminated.any() and log.observations.shape[1] > FEW_COLUMNS
    if not (is_task and (is_wide or log.actions[0].size > INPUTS or shows_state(log))):
        yield Responses
    if is_task or shows_state(log):
        yield Markov


def _like(log: Transitions, own: Transitions) -> Transitions:
    """A log with the columns of a model's own, in their order. One without names goes by place."""
    require_log(log)
    if log.period and own.period and abs(log.period / own.period - 1) > 0.02:
        raise ValueError(f"this log has a period of {log.period:g} s, the model {own.period:g} s")

    def places(given: Any, wanted: Any, width: int, needed: int) -> list[int]:
        if given and set(given) == set(wanted or ()):
            return [given.index(name) for name in wanted]
        if width != needed or {*(given or ())} & {*(wanted or ())}:
            raise ValueError(f"the model has the columns {names_of(own)}, not {names_of(log)}")
        return list(range(width))

    seen = places(log.names, own.names, log.observations.shape[1], own.observations.shape[1])
    taken = places(log.action_names, own.action_names, log.actions[0].size, own.actions[0].size)
    return Transitions(
        log.observations[:, seen],
        log.actions if log.discrete else log.actions[:, taken],
        log.next_observations[:, seen],
        *(log.rewards, log.terminated, log.truncated, own.names),
        periods=own.periods,
    )


def _warmup(log: Transitions, given: int | None) -> int:
    """By default, short episodes too are mostly run free."""
    return min(50, int(log.episode_lengths.max()) // 4) if given is None else whole(given, "warmup")


def _score(predictor: Predictor, log: Transitions, warmup: int) -> float:
    ages = steps_into_episode(log)
    rows = (ages >= warmup) & sound_steps(log)
    if rows.sum() < 2:
        raise ValueError(f"no episode goes on after the warm-up: give a warmup below {warmup}")
    true = log.next_observations[rows]
    errors = short_way(predictor.free_run(log, warmup)[rows] - true, periods_of(log))
    scored = (np.array(predictor.roles) == OUTPUT) & (np.ptp(true, axis=0) > 0)
    if not scored.any():
        raise ValueError("no output varies in this log, so R² has no meaning")
    return float(1 - np.mean(np.mean(errors[:, scored] ** 2, axis=0) / true[:, scored].var(axis=0)))


def restarted(log: Transitions, steps: int) -> Transitions:
    """The same rows, with an episode cut short after every so many."""
    stops = log.truncated | (np.arange(1, len(log) + 1) % steps == 0)
    return replaced(log, truncated=stops)


def _trial(predictor: Predictor, log: Transitions, rng: Generator) -> float:
    """Its kind's R² over the last quarter of a log, if fitted on the rest, summed over outputs."""
    cut = 3 * len(log) // 4
    warmup = min(50, int(np.median(log[cut:].episode_lengths)) // 4)
    try:
        fitted = predictor.fit(log[:cut], rng)
        runs = restarted(log[cut:], warmup + TRIAL_RUN)
        return _score(fitted, runs, warmup) * fitted.roles.count(OUTPUT)
    except ValueError:
        return -np.inf
