"""One trial: learn a metric if asked, learn to the budget, and measure along the way."""

import functools
import math
import platform
import random
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

import holler
from holler.data.results import KEYS, has_reached
from holler.data.store import Outcome
from holler.experiments.controls import CONTROLS
from holler.experiments.fingerprint import describe
from holler.experiments.trainee import Trainee
from holler.runtime.driver import Env
from holler.runtime.ledger import paid_returns

EVALUATION_EPISODES = 10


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


def run_trial(setup: Mapping[str, Any], index: int) -> Outcome:
    """Run a cell's trial of this number. It takes over the process's global generators."""
    seeds = Seeds.of(setup["seed"], index)
    seed_globals(seeds.agent)
    env_args = setup["env_args"] | _draw(setup["per_trial"], seeds.draws)
    unit = "steps" if "steps" in setup else "episodes"
    trainee, args, extras = Trainee(seeds.agent), dict(setup["args"]), {}
    with ExitStack() as envs:

        def another_env() -> Env:
            return envs.enter_context(closing(make_env(setup["env"], **env_args)))

        # Measurements have a copy of their own, so that they never disturb an episode.
        env, test_env = another_env(), functools.cache(another_env)
        if "metric" in setup:
            args["metric"], extras["metric"], log = _learn_metric(
                setup, trainee, another_env(), seeds.collection
            )
        trainee.start(setup["class"], env, args)
        if setup.get("metric", {}).get("ingest"):
            with trainee.timed():
                trainee.agent.ingest(log)
        if (evaluation := setup.get("evaluation")) is None:
            trainee.learn_until(setup[unit], unit)
        else:
            for checkpoint in _checkpoints(evaluation, setup[unit]):
                if trainee.evaluations and checkpoint <= trainee.spent(unit):
                    continue  # collection has already passed it
                trainee.learn_until(checkpoint, unit)
                try:
                    measured = _measure(evaluation, trainee.agent, test_env(), seeds.evaluation)
                except holler.InsufficientData:
                    if trainee.counts.steps:
                        raise
                    continue  # what was collected supports no policy, but its own steps will
                trainee.record(measured)
                if has_reached(trainee.evaluations[-1], evaluation.get("until")):
                    break
        if "record" in setup:
            extras |= setup["record"](trainee.agent, test_env())
        return trainee.outcome(extras, describe({**setup, "env_args": env_args}), versions(setup))


def _learn_metric(
    setup: Mapping[str, Any], trainee: Trainee, env: Env, seed: int
) -> tuple[Any, Any, Any]:
    """The metric as the agent is given it, its matrix, and the log that it was learned from."""
    phase = setup["metric"]
    metric = holler.Holler(seed=seed, **phase["args"])
    with trainee.timed():
        log = holler.collect(env, episodes=phase["episodes"], seed=seed, **phase.get("collect", {}))
        if len(log) >= setup.get("steps", math.inf):
            raise ValueError(f"collection took {len(log):,} steps, which is the whole budget")
        metric.fit(log)
    trainee.collected = log.episode_lengths, paid_returns(log, env)
    if control := phase.get("control"):
        matrix = (control if callable(control) else CONTROLS[control])(metric, log)
        return matrix, matrix, log
    return metric, metric.get_mahalanobis_matrix(), log


def _measure(evaluation: Mapping[str, Any], agent: Any, env: Env, seed: int) -> Mapping[str, Any]:
    if "function" not in evaluation:
        episodes = evaluation.get("episodes", EVALUATION_EPISODES)
        return {"return": holler.evaluate(agent, env, episodes, seed).mean()}
    measured = evaluation["function"](agent, env)
    if not isinstance(measured, Mapping) or {*KEYS, "steps", "episodes", "seconds"} & {*measured}:
        raise TypeError(
            "evaluation.function must return a dict of numbers, with none named "
            "task, agent, trial, steps, episodes or seconds"
        )
    return measured


def make_env(source: EnvSpec | Callable[..., Any], /, **args: Any) -> Env:
    """An environment, from its registry entry or its factory."""
    env = gym.make(source, **args) if isinstance(source, EnvSpec) else source(**args)
    if not isinstance(env, gym.Env):
        raise TypeError(f"{describe(source)} gave a {type(env).__name__}, not a gymnasium.Env")
    return env


def seed_globals(seed: int) -> None:
    """Users' code often draws from the global generators, and must be repeatable all the same."""
    random.seed(seed)
    np.random.seed(seed % 2**32)  # noqa: NPY002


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
