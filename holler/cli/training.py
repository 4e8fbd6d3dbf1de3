"""Train one agent on one task in this process, then score it, save it and report on it."""

import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from tqdm import tqdm

import holler
from holler.data.results import load
from holler.data.store import AGENT, Entry, Manifest, Outcome, Store
from holler.data.transitions import Transitions
from holler.experiments.adapters import make_learner
from holler.experiments.fingerprint import is_own
from holler.experiments.names import find_agent, find_env
from holler.experiments.runner import pace
from holler.experiments.trial import Seeds, make_env, seed_globals, versions
from holler.report.animation import LONGEST_EPISODE, animate, greedy_episode
from holler.report.diagnostics import diagnose
from holler.report.training import PART, publish, summary
from holler.runtime.base import BaseAgent
from holler.runtime.driver import Env, step_limit

CHECKS = 10  # points on the learning curve
CHECK_EPISODES = 5
SCORE_EPISODES = 100


def _returns(agent: Any, env: Any, episodes: int, seed: int) -> Any:
    cap = None if step_limit(env) else LONGEST_EPISODE
    return holler.evaluate(agent, env, episodes, seed, max_episode_steps=cap)


def train(
    env_id: str, agent_name: str, steps: int, seed: int, out: Path, log: Transitions | None
) -> str:
    """Write the saved agent and its report to `out`, and return a summary."""
    source, cls = find_env(env_id), find_agent(agent_name)
    name, seeds, store = getattr(cls, "__name__", agent_name), Seeds.of(seed, 0), Store(out)
    # A key of its own, so that a second training sets the first aside and replaces nothing.
    entry = Entry(env_id, name, 1, os.urandom(10).hex())
    seed_globals(seed)
    with _explained(), ExitStack() as stack:
        env = stack.enter_context(make_env(source))
        run = _Training(cls, env, seed)
        if not hasattr(run.agent, "predict"):
            raise ValueError(f"{name} cannot be evaluated, because it has no predict()")
        if log is not None:
            if not hasattr(run.agent, "ingest"):
                raise ValueError(f"{name} cannot learn from a log, because it has no ingest()")
            run.timed(run.agent.ingest, log)
        stack.enter_context(store.locked())
        if shelf := store.begin(Manifest(f"{name} on {env_id}", [entry], {PART: [env_id]})):
            print(f"The earlier results in {out} are now in {shelf}", file=sys.stderr)
        agent, env = run.agent, stack.enter_context(make_env(source))
        try:
            run.learn(steps, lambda agent: _returns(agent, env, CHECK_EPISODES, seeds.evaluation))
        finally:  # whatever stops the learning, its samples are saved
            _save(agent, out / AGENT)
        print(f"Scoring {SCORE_EPISODES} greedy episodes", file=sys.stderr)
        scores = _returns(agent, env, SCORE_EPISODES, seeds.draws)
        run.record(scores)
        extras = {"scores": scores, "logged": 0 if log is None else len(log)}
        episode = [*map(deepcopy, greedy_episode(agent, env, seeds.evaluation))]
        if "rgb_array" in env.metadata.get("render_modes", ()):
            extras |= animate(
                agent,
                lambda **args: stack.enter_context(make_env(source, **args)),
                seeds.evaluation,
                len(episode),
            )
        extras |= diagnose(agent, env, seeds.evaluation, episode, log)
        settings = {"env": env_id, "class": agent_name, "steps": steps, "seed": seed}
        outcome = run.outcome(extras, settings, versions({"env": source, "class": cls}))
        store.save(entry.key, 0, outcome)
        publish(load(out))
    return summary(outcome)


class _Training:
    """An agent, with the time that it has spent on learning and its scores along the way."""

    def __init__(self, cls: Callable[..., Any], env: Env, seed: int) -> None:
        self.seed, self.seconds = seed, 0.0
        self.evaluations: list[dict[str, float]] = []
        self.agent, self.learner = self.timed(make_learner, cls, env, seed)

    def timed(self, function: Callable[..., Any], *args: Any) -> Any:
        start = time.process_time()
        result = function(*args)
        self.seconds += time.process_time() - start
        return result

    def learn(self, steps: int, check: Callable[[Any], Any]) -> None:
        """Learn, pausing for the returns that `check` gives."""
        stride = max(1, steps // 200)  # between updates of the bar
        bar = tqdm(desc="Learning", total=steps, unit="step", mininterval=pace(), disable=not steps)
        with bar:
            for pause in *range(0, steps, max(1, -(-steps // CHECKS))), steps:
                while (before := self.learner.steps) < pause:
                    self.timed(self.learner.learn, min(stride, pause - before))
                    if self.learner.steps == before:
                        raise RuntimeError("learn() returned after no steps of its environment")
                    bar.update(self.learner.steps - before)
                if not self.evaluations or self.evaluations[-1]["steps"] < self.learner.steps:
                    self.record(returns := check(self.agent))
                    bar.set_postfix_str(f"greedy return {np.mean(returns):.4g}", refresh=False)

    def record(self, returns: Any) -> None:
        spent = {"steps": self.learner.steps, "episodes": len(self.learner.episode_lengths)}
        self.evaluations.append(
            spent | {"seconds": self.seconds, "return": np.mean(returns).item()}
        )

    def outcome(
        self, extras: dict[str, Any], settings: dict[str, Any], versions: dict[str, str]
    ) -> Outcome:
        return Outcome(
            self.seed,
            self.learner.steps,
            self.seconds,
            np.array(self.learner.episode_lengths, np.int64),
            np.array(self.learner.episode_returns, float),
            self.evaluations,
            {name: np.asarray(value) for name, value in extras.items()},
            settings,
            versions,
        )


def _save(agent: Any, path: Path) -> None:
    if isinstance(agent, BaseAgent):
        agent.save(path)
        print(f"Saved the agent, after {agent.steps:,} steps, as {path}", file=sys.stderr)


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
