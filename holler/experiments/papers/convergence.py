"""What the CAPI paper's two experiments share: their agents, their measure, and their tables."""

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

import holler
from holler.data.arrays import Floats
from holler.data.results import Results
from holler.report import figures
from holler.report.formatting import number
from holler.report.page import Picture, TextTable
from holler.runtime.base import BaseAgent
from holler.runtime.driver import Env, step_limit

if TYPE_CHECKING:
    from holler.baselines.finite.value_iteration import Solution

TOLERANCE = 0.05

AGENTS: dict[str, dict[str, Any]] = {
    "capi": {"class": "CAPI"},
    "q-learning": {"class": "QLearning", "args": {"gamma": 1}},
    "mancapi": {"class": "ManCAPI"},
    "capi-learned": {"class": "CAPI", "args": {"model": "learn"}},
    "capi-online": {"class": "CAPI", "args": {"online": True}},
    "capi-compiled": {"class": "CAPI", "args": {"retrieval": "compiled"}},
    "mancapi-literal": {"class": "ManCAPI", "args": {"backups": "interpolated"}},
}
METHOD = (
    f"A trial has converged once the greedy policy's exact return, averaged over all starts, is "
    f"within {TOLERANCE:.0%} of value iteration's. Model calls are the pairs of a state and an "
    "action that were looked up in the given model; capi-learned and q-learning are given none. "
    "mancapi backs up from stored values, and mancapi-literal from interpolated ones, as the paper "
    "has it. capi-online, capi-compiled and capi-learned are the paper's future work."
)


@lru_cache(maxsize=1)
def _solve(env: Env) -> "Solution":
    return holler.value_iteration(env)


def measure(agent: BaseAgent, env: Env) -> dict[str, float]:
    """The exact greedy return, whether it is near the optimal one, and what it has cost."""
    solution, lengths = _solve(env), agent.episode_lengths
    greedy, optimal = solution.greedy_return(agent), solution.optimal_return
    return {
        "return": greedy,
        "optimal": optimal,
        "converged": optimal - greedy <= TOLERANCE * abs(optimal),
        "model_calls": getattr(agent, "model_calls", 0),
        "terminating_steps": agent.steps - int(lengths[lengths == step_limit(env)].sum()),
    }


def evaluation(every: int) -> dict[str, Any]:
    """Measure each time that the steps have grown by a tenth, and at least by ``every``."""
    return {"every": every, "growth": 1.1, "function": measure, "until": "converged"}


def cost(results: Results, task: str, agent: str, column: str = "steps") -> tuple[float, bool]:
    """The median cost of converging, and whether that is only a lower bound. NaN with no trial."""
    rows = [trial.evaluations[-1] for trial in results.outcomes(task, agent)]
    if not rows:
        return np.nan, False
    spent = float(np.median([row[column] for row in rows]))
    needed = float(np.median([row[column] if row["converged"] else np.inf for row in rows]))
    return (needed, False) if np.isfinite(needed) else (spent, True)


def _shown(value: float, bound: bool, column: str = "steps") -> str:
    text = f"{value:.3f}" if column == "seconds" else f"{value:,.0f}"
    return f"> {text}" if bound and value else text


def cost_table(
    results: Results, tasks: Sequence[str], caption: str, agents: Sequence[str] = tuple(AGENTS)
) -> TextTable:
    """The median cost of converging, for each agent on each task."""
    columns = {
        "steps": "steps",
        "without time-outs": "terminating_steps",
        "model calls": "model_calls",
        "seconds": "seconds",
    }
    rows = []
    for task in tasks:
        for agent in (agent for agent in results.agents_on(task) if agent in agents):
            ended = [trial.evaluations[-1]["converged"] for trial in results.outcomes(task, agent)]
            row = {"task": task, "agent": agent, "converged": f"{sum(ended):.0f} of {len(ended)}"}
            for label, column in columns.items():
                row[label] = _shown(*cost(results, task, agent, column), column)
            rows.append(row)
    return TextTable(rows, caption, printed=True)


def claim(
    results: Results,
    text: str,
    task: str,
    slow: str,
    fast: str,
    times: tuple[float, float],
    column: str = "steps",
) -> list[dict[str, str]]:
    """A row on the claim that one agent costs from ``times[0]`` to ``times[1]`` times another.

    There is none if either agent was not run.
    """
    (more, at_least), (less, at_most) = (cost(results, task, a, column) for a in (slow, fast))
    if not (more > 0 and less > 0):
        return []
    ratio = more / less
    low, high = 0 if at_most else ratio, np.inf if at_least else ratio
    if times[0] <= low and high <= times[1]:
        verdict = "yes"
    else:
        verdict = "no" if high < times[0] or low > times[1] else "undecided"
    ours = f"{slow} {_shown(more, at_least, column)}, {fast} {_shown(less, at_most, column)}"
    shown = "–" if at_most else f"{'> ' * at_least}{number(ratio, 100 if ratio < 10 else 1000)}"
    return [{"the paper says": text, "we measure": ours, "ratio": shown, "holds": verdict}]


def curves(results: Results, task: str) -> list[Picture]:
    """The greedy return against all steps, and against those of terminating episodes alone."""
    pictures = []
    for column, label in ("steps", "steps"), ("terminating_steps", "steps, without time-outs"):
        figure, axes = figures.canvas(task, label, "greedy return")
        for agent in results.agents_on(task):
            trials = [trial.evaluations for trial in results.outcomes(task, agent)]
            x = np.geomspace(10, max(11, *(rows[-1][column] for rows in trials)), 120)
            runs = [_held(rows, column, x) for rows in trials]
            figures.band(axes, x, runs, agent, figures.colour(results, agent))
        optimal = np.mean([rows[-1]["optimal"] for rows in trials])
        axes.axhline(float(optimal), color=figures.INK, linewidth=0.8, linestyle="--")
        axes.set_ylim(-75, 110)  # the first policies lose hundreds
        figures.logarithmic(axes.xaxis)
        figures.legend(axes)
        caption = "A trial that has stopped keeps its last return. The dashed line is optimal."
        pictures.append(Picture(f"{task}-by-{column}", figure, caption))
    return pictures


def _held(rows: Sequence[dict[str, float]], column: str, x: Floats) -> Floats:
    """The last return measured by each of the points ``x``."""
    # Steps in an unfinished episode count until it times out, so the column can fall back.
    at = np.minimum.accumulate([row[column] for row in reversed(rows)])[::-1]
    return np.array([row["return"] for row in rows])[np.searchsorted(at, x, "right") - 1]
