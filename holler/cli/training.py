"""Train one agent on one task in this process, then score it, save it and report on it."""

import dataclasses
import functools
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from tqdm import tqdm

import holler
from holler.data.results import load
from holler.data.store import AGENT, Store
from holler.data.transitions import Transitions
from holler.experiments.description import Cell
from holler.experiments.fingerprint import is_own
from holler.experiments.runner import Experiment, pace
from holler.experiments.trial import Seeds, Trial, seed_globals
from holler.report.animation import LONGEST_EPISODE, animate, greedy_episode
from holler.report.diagnostics import diagnose
from holler.report.training import PART, publish, summary
from holler.runtime.base import BaseAgent
from holler.runtime.driver import step_limit

CHECKS = 10  # points on the learning curve
CHECK_EPISODES = 5
SCORE_EPISODES = 100


def _returns(agent: Any, env: Any, episodes: int, seed: int) -> Any:
    cap = None if step_limit(env) else LONGEST_EPISODE
    return holler.evaluate(agent, env, episodes, seed, max_episode_steps=cap)


def _check(agent: Any, env: Any, seed: int) -> dict[str, float]:
    return {"return": _returns(agent, env, CHECK_EPISODES, seed).mean()}


def train(
    env_id: str, agent: str, steps: int, seed: int, out: Path, log: Transitions | None
) -> str:
    """Write the saved agent and its report to `out`, and return a summary."""
    seeds = Seeds.of(seed, 0)._replace(agent=seed)  # as `holler.Agent(env, seed=seed)`
    setup = {"env": env_id, "class": agent, "steps": steps, "seed": seed}
    unset: dict[str, Any] = {"env_args": {}, "per_trial": {}, "args": {}, "evaluation": {}}
    cell = Cell.of(env_id, agent, 1, setup | unset)
    name = getattr(cell.setup["class"], "__name__", agent)
    # A key of its own, so that a second training sets the first aside and replaces nothing.
    cell = dataclasses.replace(cell, agent=name, key=os.urandom(10).hex())
    check = functools.partial(_check, seed=seeds.evaluation)
    curve = {"every": max(1, -(-steps // CHECKS)), "function": check}
    plan, store = Experiment(f"{name} on {env_id}", [cell], {PART: [env_id]}), Store(out)

    seed_globals(seed)
    with _explained(), Trial(cell.setup | {"evaluation": curve}, seeds) as trial, store.locked():
        if log is not None:
            if not hasattr(trial.agent, "ingest"):
                raise ValueError(f"{name} cannot learn from a log, because it has no ingest()")
            trial.ingest(log)
        if shelf := store.begin(plan.manifest()):
            print(f"The earlier results in {out} are now in {shelf}", file=sys.stderr)
        _learn(trial, out / AGENT)
        print(f"Scoring {SCORE_EPISODES} greedy episodes", file=sys.stderr)
        scores = _returns(trial.agent, trial.test_env, SCORE_EPISODES, seeds.draws)
        trial.evaluations.append(trial.evaluations[-1] | {"return": float(np.mean(scores))})
        trial.extras |= {"scores": scores, "logged": 0 if log is None else len(log)}
        episode = [*map(deepcopy, greedy_episode(trial.agent, trial.test_env, seeds.evaluation))]
        if "rgb_array" in trial.test_env.metadata.get("render_modes", ()):
            trial.extras |= animate(trial.agent, trial.make_env, seeds.evaluation, len(episode))
        trial.extras |= diagnose(trial.agent, trial.test_env, seeds.evaluation, episode, log)
        outcome = trial.outcome()._replace(settings=setup)
        store.save(cell.key, 0, outcome)
        publish(load(out))
    return summary(outcome)


@contextmanager
def _explained() -> Iterator[None]:
    """An environment or agent may raise anything: say what, and where if the code is the user's."""
    try:
        yield
    except Exception as error:
        frames = list(traceback.walk_tb(error.__traceback__))
        if own := [
            (f, line) for f, line in frames if is_own(f.f_globals.get("__name__", "holler"))
        ]:
            place = f"{own[-1][0].f_code.co_filename}, line {own[-1][1]}"
            raise ValueError(f"{place}: {type(error).__name__}: {error}") from error
        if isinstance(error, TypeError | gym.error.Error):  # a space or a library that is lacking
            raise ValueError(str(error)) from error
        raise


def _learn(trial: Trial, path: Path) -> None:
    """Whatever stops the learning, its samples are saved."""
    steps = trial.budget
    bar = tqdm(desc="Learning", total=steps, unit="step", mininterval=pace(), disable=not steps)

    def advance(steps: int) -> None:
        if trial.evaluations:
            bar.set_postfix_str(f"greedy return {trial.evaluations[-1]['return']:.4g}", False)
        bar.update(steps)

    try:
        with bar:
            trial.run(advance)
            advance(0)
    finally:
        if isinstance(trial.agent, BaseAgent):
            trial.agent.save(path)
            print(f"Saved the agent, after {trial.agent.steps:,} steps, as {path}", file=sys.stderr)
