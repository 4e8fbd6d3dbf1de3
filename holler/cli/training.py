"""Train one agent on one task in this process, then score it, save it and report on it."""

import math
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from tqdm import tqdm

import holler
from holler.cli.scoring import Episodes, HardwareScorer, SimulatorScorer, is_simulator
from holler.cli.signals import interrupts
from holler.data.results import load
from holler.data.store import AGENT, Entry, Manifest, Store
from holler.data.transitions import Transitions
from holler.experiments.fingerprint import is_own
from holler.experiments.names import find_agent, find_env
from holler.experiments.report import publish
from holler.experiments.runner import pace
from holler.experiments.trainee import BudgetSpent, Recorder, Trainee
from holler.experiments.trial import Seeds, seed_globals, versions
from holler.report.timeline import png
from holler.report.training import PART, summary
from holler.runtime.base import BaseAgent


def train(
    env_id: str,
    agent_name: str,
    steps: int,
    seed: int,
    out: Path,
    log: Transitions | None,
    eval_episodes: int | None = None,
    random_episodes: int | None = None,
) -> str:
    """Write the saved agent and its report to `out`, and return a summary."""
    source, cls = find_env(env_id), find_agent(agent_name)
    name, store = getattr(cls, "__name__", agent_name), Store(out)
    # A key of its own, so that a second training sets the first aside and replaces nothing.
    entry = Entry(env_id, name, 1, os.urandom(10).hex())
    seed_globals(seed)
    with _explained(), ExitStack() as stack:
        kind = SimulatorScorer if is_simulator(source) else HardwareScorer
        scorer = kind(
            source, steps, Episodes(eval_episodes, random_episodes), Seeds.of(seed, 0), stack
        )
        total = (
            f"At most {steps + scorer.most_steps:,} steps in {env_id}: {steps:,} to learn, "
            f"and up to {scorer.most_steps:,} to score and draw"
        )
        if kind is HardwareScorer:  # an outside agent may move it as soon as it is made
            _note(total)
        run = Trainee(seed)
        run.start(cls, scorer.env, {}, steps if kind is HardwareScorer else math.inf)
        if not hasattr(run.agent, "predict"):
            raise ValueError(f"{name} cannot be evaluated, because it has no predict()")
        if log is not None:
            if not hasattr(run.agent, "ingest"):
                raise ValueError(f"{name} cannot learn from a log, because it has no ingest()")
            with run.timed():
                run.agent.ingest(log)
        stack.enter_context(store.locked())
        if shelf := store.begin(Manifest(f"{name} on {env_id}", [entry], {PART: [env_id]})):
            _note(f"The earlier results in {out} are now in {shelf}")
        if kind is SimulatorScorer:
            _note(total)
        try:
            _learn(run, steps, scorer)
        finally:  # whatever stops the learning, its samples are saved
            with interrupts.held():
                _save(run.agent, out / AGENT)
        if log is not None:  # takes no step, but says so if the log cannot support a policy
            holler.evaluate(run.agent, scorer.env, episodes=0)
        if scorer.most_steps:
            _note("Scoring greedy episodes")
        extras = scorer.score(run.agent, log)
        extras["logged"] = 0 if log is None else len(log)
        if log is not None:
            extras["log_picture"] = np.frombuffer(png(log), np.uint8)
        if len(extras["scores"]):
            run.record({"return": extras["scores"].mean()})
        settings = {"env": env_id, "class": agent_name, "steps": steps, "seed": seed}
        outcome = run.outcome(extras, settings, versions({"env": source, "class": cls}))
        store.save(entry.key, 0, outcome)
        publish(load(out))
        if isinstance(scorer, HardwareScorer) and scorer.not_closed:
            raise scorer.not_closed
    return summary(outcome)


def _learn(run: Trainee, steps: int, scorer: SimulatorScorer | HardwareScorer) -> None:
    """Learn, with the checks that `scorer` allows."""
    bar = tqdm(desc="Learning", total=steps, unit="step", mininterval=pace(), disable=not steps)
    stride = max(1, steps // 200)  # between updates of the bar
    if isinstance(run.counts, Recorder):  # an outside agent may begin an episode at each `learn`
        run.counts.on_step, stride = bar.update, steps

    def learn_until(target: int) -> None:
        while run.spent() < target:
            run.learn_until(min(run.spent() + stride, target))
            bar.update(run.spent() - bar.n)

    with bar, suppress(BudgetSpent):
        if isinstance(scorer, HardwareScorer):
            learn_until(steps)
            return
        for pause in scorer.pauses:
            learn_until(pause)
            if not run.evaluations or run.evaluations[-1]["steps"] < run.spent():
                with suppress(holler.InsufficientData):  # steps will make up for a poor log
                    run.record({"return": (mean := scorer.check(run.agent).mean())})
                    bar.set_postfix_str(f"greedy return {mean:.4g}", refresh=False)


def _note(text: str) -> None:
    print(text, file=sys.stderr)


def _save(agent: Any, path: Path) -> None:
    if isinstance(agent, BaseAgent):
        agent.save(path)
        _note(f"Saved the agent, after {agent.steps:,} steps, as {path}")


@contextmanager
def _explained() -> Iterator[None]:
    """An environment or agent may raise anything: say what, and where if the code is the user's."""
    try:
        yield
    except BudgetSpent as error:
        raise ValueError(f"while it is being made, {error}; raise --steps") from error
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
