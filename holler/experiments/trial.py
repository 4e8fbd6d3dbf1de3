"""One trial: learn a metric if asked, learn to the budget, and measure along the way."""

import functools
import math
import platform
import random
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

import holler
from holler.data.results import has_reached
from holler.data.store import Outcome
from holler.experiments.adapters import make_learner
from holler.experiments.controls import CONTROLS
from holler.experiments.fingerprint import describe

EVALUATION_EPISODES = 10
_SPENT = ("steps", "episodes", "seconds")


class Seeds(NamedTuple):
    """Independent streams of one trial. They are the same for every agent and task."""

    agent: int
    collection: int
    evaluation: int
    draws: int

    @classmethod
    def of(cls, seed: int, trial: int) -> "Seeds":
        """31 bits each, which any library takes."""
        words = np.random.SeedSequence(seed, spawn_key=[trial]).generate_state(4) >> 1
        return cls(*words.tolist())


class Trial:
    """An agent at work on a task. Use it in a `with` block, which closes its environments."""

    def __init__(self, setup: Mapping[str, Any], seeds: Seeds) -> None:
        self.setup, self.seeds = setup, seeds
        self.unit = "steps" if "steps" in setup else "episodes"
        self.budget: int = setup[self.unit]
        self.env_args = setup["env_args"] | _draw(setup["per_trial"], seeds.draws)
        self.seconds = 0.0
        self.evaluations: list[dict[str, float]] = []
        self.extras: dict[str, Any] = {}
        self._collected = np.zeros(0, np.int64), np.zeros(0)
        self._envs = ExitStack()

    def __enter__(self) -> "Trial":
        with self._envs:
            env, args, log = self.make_env(), dict(self.setup["args"]), None
            if "metric" in self.setup:
                args["metric"], log = self._learn_metric(self.setup["metric"])
            with self._timed():
                cls, seed = self.setup["class"], self.seeds.agent
                self.agent, self._learner = make_learner(cls, env, seed, **args)
                if log is not None and self.setup["metric"].get("ingest"):
                    self.agent.ingest(log)
            self._envs = self._envs.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._envs.close()

    def make_env(self) -> gym.Env[Any, Any]:
        """Another copy of this trial's environment."""
        env = make_env(self.setup["env"], **self.env_args)
        self._envs.callback(env.close)
        return env

    @functools.cached_property
    def test_env(self) -> gym.Env[Any, Any]:
        """The copy that measurements use, so that they never disturb an episode."""
        return self.make_env()

    def spent(self, unit: str) -> int:
        """The steps taken or episodes finished so far, collection included."""
        lengths = self._collected[0]
        if unit == "steps":
            return int(lengths.sum()) + self._learner.steps
        return len(lengths) + len(self._learner.episode_lengths)

    def run(self) -> None:
        """Learn until the budget is spent or the evaluation says stop."""
        evaluation = self.setup.get("evaluation")
        if evaluation is None:
            self._learn_until(self.budget)
            return
        for checkpoint in _checkpoints(evaluation, self.budget):
            if self.evaluations and checkpoint <= self.evaluations[-1][self.unit]:
                continue  # collection has already passed it
            self._learn_until(checkpoint)
            if self._evaluate(evaluation):
                break

    def outcome(self) -> Outcome:
        """The results so far."""
        if "record" in self.setup:
            self.extras |= self.setup["record"](self.agent, self.test_env)
        extras = {str(name): np.asarray(value) for name, value in self.extras.items()}
        for name, value in extras.items():
            if value.dtype.kind not in "biufU":
                raise TypeError(f"recorded {name!r} must be a number, a string or an array of them")
        lengths, returns = self._collected
        return Outcome(
            seed=self.seeds.agent,
            steps=self.spent("steps"),
            seconds=self.seconds,
            lengths=np.append(lengths, self._learner.episode_lengths).astype(np.int64),
            returns=np.append(returns, self._learner.episode_returns),
            evaluations=self.evaluations,
            extras=extras,
            settings=describe({**self.setup, "env_args": self.env_args}),
            versions=versions(self.setup),
        )

    @contextmanager
    def _timed(self) -> Iterator[None]:
        start = time.process_time()
        try:
            yield
        finally:
            self.seconds += time.process_time() - start

    def _learn_metric(self, phase: Mapping[str, Any]) -> tuple[Any, Any]:
        env, seed = self.make_env(), self.seeds.collection
        learner = holler.Holler(seed=seed, **phase["args"])
        with self._timed():
            log = holler.collect(
                env, episodes=phase["episodes"], seed=seed, **phase.get("collect", {})
            )
            if len(log) >= self.setup.get("steps", math.inf):
                raise ValueError(f"collection took {len(log):,} steps, which is the whole budget")
            metric: Any = learner.fit(log)
        self._collected = log.episode_lengths, log.episode_returns
        if control := phase.get("control"):
            metric = (control if callable(control) else CONTROLS[control])(learner, log)
        self.extras["metric"] = metric if control else learner.get_mahalanobis_matrix()
        return metric, log

    def _learn_until(self, target: int) -> None:
        while (before := self.spent(self.unit)) < target:
            with self._timed():
                self._learner.learn(**{self.unit: target - before})
            if self.spent(self.unit) == before:
                raise RuntimeError(f"learn() returned after no {self.unit} of its environment")

    def _evaluate(self, evaluation: Mapping[str, Any]) -> bool:
        """Measure the agent, and say whether to stop."""
        if "function" in evaluation:
            measured = evaluation["function"](self.agent, self.test_env)
            if not isinstance(measured, Mapping) or {"task", "agent", "trial", *_SPENT} & {
                *measured
            }:
                raise TypeError(
                    "evaluation.function must return a dict of numbers, with none named "
                    "task, agent, trial, steps, episodes or seconds"
                )
        else:
            episodes = evaluation.get("episodes", EVALUATION_EPISODES)
            returns = holler.evaluate(
                self.agent, self.test_env, episodes=episodes, seed=self.seeds.evaluation
            )
            measured = {"return": np.mean(returns)}
        spent = self.spent("steps"), self.spent("episodes"), self.seconds
        row: dict[str, float] = dict(zip(_SPENT, spent, strict=True))
        self.evaluations.append(row | {str(k): float(v) for k, v in measured.items()})
        return has_reached(self.evaluations[-1], evaluation.get("until"))


def make_env(source: EnvSpec | Callable[..., Any], /, **args: Any) -> gym.Env[Any, Any]:
    """An environment, from its registry entry or its factory."""
    env = gym.make(source, **args) if isinstance(source, EnvSpec) else source(**args)
    if not isinstance(env, gym.Env):
        raise TypeError(f"{describe(source)} gave a {type(env).__name__}, not a gymnasium.Env")
    return env


def seed_globals(seed: int) -> None:
    """Users' code often draws from the global generators, and must be repeatable all the same."""
    random.seed(seed)
    np.random.seed(seed % 2**32)  # noqa: NPY002


def run_trial(setup: Mapping[str, Any], index: int) -> Outcome:
    """Run a cell's trial of this number. It takes over the process's global generators."""
    seeds = Seeds.of(setup["seed"], index)
    seed_globals(seeds.agent)
    with Trial(setup, seeds) as trial:
        trial.run()
        return trial.outcome()


def _draw(per_trial: Mapping[str, Any], seed: int) -> dict[str, Any]:
    drawn = {}
    for name, kind in per_trial.items():
        rng = np.random.default_rng([seed, *name.encode()])
        drawn[name] = int(rng.integers(2**31)) if kind == "seed" else rng.uniform(*kind["uniform"])
    return drawn


def _checkpoints(evaluation: Mapping[str, Any], budget: int) -> Iterator[int]:
    at = 0 if "every" in evaluation else budget
    while at < budget:
        yield at
        at = max(at + evaluation["every"], int(at * evaluation.get("growth", 1)))
    yield budget


def versions(setup: Mapping[str, Any]) -> dict[str, str]:
    """Of Python, and of the libraries that a setup's agent and environment use."""
    code = [setup["class"], getattr(setup["env"], "entry_point", setup["env"])]
    libraries = ["holler", "numpy", "gymnasium", *["scipy", "sklearn"] * ("metric" in setup)]
    libraries += [str(getattr(part, "__module__", "")).partition(".")[0] for part in code]
    found = {name: getattr(sys.modules.get(name), "__version__", None) for name in libraries}
    return {"python": platform.python_version()} | {k: str(v) for k, v in found.items() if v}
