"""The experiments of Taylor, Kulis and Sha: six mountain cars, with and without a metric."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from holler.data.arrays import Floats
from holler.data.results import Results
from holler.experiments.controls import standardised
from holler.metric.breadth import MODEL_BREADTH
from holler.report import figures
from holler.report.formatting import mean_and_error, p_value
from holler.report.page import Block, Picture, Section, TextTable
from holler.report.statistics import welch

TASKS = {
    "standard": "2D",
    "scaled": "Scaled",
    "noisy": "Noisy",
    "convoluted": "Convoluted",
    "irrelevant": "Irrelevant",
    "4d": "4D",
}
PLANAR = [task for task in TASKS if task != "4d"]
RESCUED = ("scaled", "convoluted", "irrelevant")  # by a metric's shape, the paper claims
UNDISCOUNTED = {"gamma": 1, "v_max": 0}
SETTINGS_2D = {"model_breadth": 0.03, "resolution_factor": 5, "min_fraction": 0.01}
SETTINGS_4D = {"model_breadth": 0.3, "resolution_factor": 3, "min_fraction": 0.3}


def kernel(agent: Any, env: Any) -> dict[str, Any]:
    """Record the matrix K of a Fitted R-max agent's last kernel, exp(−xᵀKx)."""
    return {"kernel": agent.metric / agent.model_breadth**2}


def _fitted_rmax(**args: Any) -> dict[str, Any]:
    return {"class": "FittedRMax", "args": UNDISCOUNTED | args, "record": kernel}


def _euclidean() -> dict[str, Any]:
    return _fitted_rmax(metric=np.eye(2), **SETTINGS_2D) | {
        "tasks": {
            "irrelevant": {"args": {"metric": np.eye(3)}},
            "4d": {"args": SETTINGS_4D | {"metric": np.eye(4)}},
        }
    }


def _paper(episodes: int, **metric: Any) -> dict[str, Any]:
    """The published recipe, which learns from the neutral action alone."""
    return _fitted_rmax(**SETTINGS_2D) | {
        "metric": {"episodes": episodes, "args": {"recipe": "paper", "action": 1}, **metric},
        "tasks": {"4d": {"args": SETTINGS_4D, "metric": {"args": {"action": 0}}}},
    }


def _revised(episodes: int, **metric: Any) -> dict[str, Any]:
    """The paper's agent with the revised recipe, which is scaled for the 2D settings' breadth."""
    return _fitted_rmax(**SETTINGS_2D) | {
        "metric": {"episodes": episodes, "args": {"recipe": "revised"}, **metric}
    }


def _default(control: Any = None, **args: Any) -> dict[str, Any]:
    """The default recipe or a control, from one episode that the agent learns from too."""
    metric = {"episodes": 1, "ingest": True} | ({"control": control} if control else {})
    return _fitted_rmax(**args) | {"metric": metric}


def sifted(learner: Any, log: Any) -> Floats:
    """The standardised control without the columns that the learner dropped."""
    matrix = standardised(learner, log)
    matrix[list(learner.dropped_)] = 0
    return matrix


def _only(tasks: Sequence[str], agent: dict[str, Any]) -> dict[str, Any]:
    return agent | {"tasks": {task: {"skip": True} for task in TASKS if task not in tasks}}


def _sarsa() -> dict[str, Any]:
    """Sarsa as the agents that the paper cites set it."""
    plane = {"tilings": 10, "alpha": 0.5, "trace_decay": 0.9, "epsilon": 0.01, "epsilon_decay": 1}
    space = {
        "tilings": 16,
        "alpha": 0.2,
        "trace_decay": 0.95,
        "epsilon": 0.5,
        "epsilon_decay": 0.99,
    }
    return {"class": "Sarsa", "args": plane | {"gamma": 1}, "tasks": {"4d": {"args": space}}}


DESCRIPTION: dict[str, Any] = {
    "title": "HOLLER on six mountain cars",
    "trials": 10,
    "episodes": 100,
    "tasks": {
        name: {
            "env": f"holler/MountainCar{variant}-v0",
            "per_trial": {"start_offset": {"uniform": [-0.005, 0.005]}},
        }
        | ({"episodes": 250} if name == "4d" else {})
        for name, variant in TASKS.items()
    },
    "agents": {
        "euclidean": _euclidean(),
        "paper-1": _paper(1),
        "paper-5": _paper(5),
        "paper-10": _paper(10),
        "isotropic-5": _paper(5, control="isotropic"),
        "sarsa": _sarsa(),
        "revised-1": _only(RESCUED, _revised(1)),
        "revised-5": _only(PLANAR, _revised(5)),
        "revised-10": _only(RESCUED, _revised(10)),
        "revised-isotropic-5": _only(RESCUED, _revised(5, control="isotropic")),
        "unscaled": _only(["scaled"], _default("isotropic")),
        "standardised": _default("standardised"),
        "sifted": _only(["irrelevant"], _default(sifted)),
        "unfiltered": _only(["noisy"], _default(model_breadth=MODEL_BREADTH)),
        "holler-1": _default(),
        "holler-online": _fitted_rmax(metric="learn"),
        "agent": {"class": "Agent"},
    },
}

# Final and cumulative reward. The paper's cumulative rewards for 4D repeat those for Convoluted,
# and are more than its own final rewards allow in 250 episodes, so they are left out.
PAPER_AGENTS = ("euclidean", "paper-1", "paper-5", "paper-10", "sarsa")
PUBLISHED: dict[str, Sequence[tuple[float, ...]]] = {
    "standard": [(-126, -17600), (-118, -13620), (-118, -14783), (-117, -16440), (-106, -19755)],
    "scaled": [(-268, -28050), (-227, -25380), (-199, -24740), (-199, -26000)],
    "noisy": [(-157, -23600), (-136, -16840), (-141, -17240), (-150, -18733)],
    "convoluted": [(-260, -36190), (-154, -19990), (-161, -22660), (-177, -25460)],
    "irrelevant": [(-164, -26360), (-128, -14500), (-117, -14840), (-124, -17630)],
    "4d": [(-291,), (-225,), (-239,), (-241,), (-500,)],
}
FIGURES = {
    "standard": "1(b)",
    "scaled": "2(a)",
    "noisy": "2(b)",
    "convoluted": "3(a)",
    "irrelevant": "3(b)",
    "4d": "3(c)",
}
STAGES = (  # a task that calls for each, and the agents without it and with it
    ("scaling", "scaled", "unscaled", "standardised"),
    ("dropping columns", "irrelevant", "standardised", "sifted"),
    ("the shape", "convoluted", "standardised", "holler-1"),
    ("the filter", "noisy", "unfiltered", "holler-1"),
)
ELLIPSES = ("euclidean", "paper-5", "revised-5", "holler-1", "holler-online")


def sections(results: Results) -> list[Section]:
    """The sections for whichever tasks and agents have results."""
    tasks = [task for task in PUBLISHED if task in results.tasks]
    found: dict[str, Sequence[Block]] = {
        "Table 1": [_table(results, tasks), *_learned_matrix(results)] if tasks else [],
        "The central claim": _claim(results),
        "What each stage of the default recipe buys": _ablation(results),
        "Figures 1 to 3": [
            Picture(
                f"figure-{task}",
                figures.learning_curves(results, task, PAPER_AGENTS),
                f"The paper's Figure {FIGURES[task]}, collection episodes included.",
            )
            for task in tasks
            if set(PAPER_AGENTS) & set(results.agents_on(task))
        ],
        "Learned metrics": [
            _ellipses(results, task)
            for task in tasks
            if set(ELLIPSES) & set(results.agents_on(task))
        ],
    }
    return [Section(title, blocks) for title, blocks in found.items() if blocks]


def _table(results: Results, tasks: Sequence[str]) -> TextTable:
    rows = []
    for task in tasks:
        published = dict(zip(PAPER_AGENTS, PUBLISHED[task], strict=False))
        for agent in results.agents_on(task):
            row = {"task": task, "agent": agent}
            theirs = [f"{figure:,}" for figure in published.get(agent, ())] + ["–", "–"]
            for score, short, figure in zip(
                ("final", "cumulative"), ("final", "cum."), theirs, strict=False
            ):
                ours = results.scores(task, agent, score)
                p = welch(ours, results.scores(task, "euclidean", score))
                row[score] = mean_and_error(ours)
                row[f"paper's {short}"] = figure
                row[f"p, {short}"] = "–" if agent == "euclidean" else p_value(p)
            rows.append(row)
    caption = (
        "Table 1. Reward in the last 5 episodes and in all of them, collection included: mean ± "
        "standard error, the paper's figure, and Welch's t-test against euclidean, uncorrected."
    )
    return TextTable(rows, caption, printed=True)


def _claim(results: Results) -> list[Block]:
    rows = []
    for task in RESCUED:
        if not results.outcomes(task, "revised-5"):
            continue
        published = PUBLISHED[task][PAPER_AGENTS.index("paper-5")]
        for score, figure in zip(("final", "cumulative"), published, strict=True):
            ours, control = (
                results.scores(task, agent, score) for agent in ("revised-5", "revised-isotropic-5")
            )
            rows.append(
                {
                    "task": task,
                    "reward": score,
                    "paper's": f"{figure:,}",
                    "revised-5": mean_and_error(ours),
                    "isotropic": mean_and_error(control) if len(control) else "–",
                    "p": p_value(welch(ours, control)),
                }
            )
    caption = (
        "The revised recipe from 5 episodes, beside the paper's figure and the multiple of the "
        "identity with the same determinant, which Welch's t-test compares it with."
    )
    return [TextTable(rows, caption, printed=True)] if rows else []


def _ablation(results: Results) -> list[Block]:
    rows = []
    for stage, task, *agents in STAGES:
        before, after = (results.scores(task, agent, "cumulative") for agent in agents)
        if len(before) and len(after):
            row = {"stage": stage, "task": task, "agents": ", ".join(agents)}
            row |= {"without": mean_and_error(before), "with": mean_and_error(after)}
            rows.append(row | {"p": p_value(welch(after, before))})
    caption = "Cumulative reward without and with each stage, on the task that calls for it."
    return [TextTable(rows, caption, printed=True)] if rows else []


def _learned_matrix(results: Results) -> list[Block]:
    trials = results.outcomes("standard", "paper-10")
    if not trials:
        return []
    matrices = np.array([trial.extras["metric"] for trial in trials])
    published = {"W₁₁": (0, 0, 0.119), "W₁₂": (0, 1, -0.006), "W₂₂": (1, 1, 0.096)}
    rows = [
        {"entry": name, "ours": mean_and_error(matrices[:, i, j]), "paper's": str(figure)}
        for name, (i, j, figure) in published.items()
    ]
    return [TextTable(rows, "The metric after 10 episodes of the standard task.", printed=True)]


def _ellipses(results: Results, task: str) -> Picture:
    figure, axes = figures.canvas(task, "position", "velocity")
    turn = np.linspace(0, 2 * np.pi, 361)
    directions = np.array([np.cos(turn), np.sin(turn)])
    for agent in ELLIPSES:
        for i, trial in enumerate(results.outcomes(task, agent)):
            kernel = np.asarray(trial.extras["kernel"])[:2, :2]
            steepness = np.einsum("it,ij,jt->t", directions, kernel, directions)
            outline = directions / np.sqrt(np.maximum(steepness, 1))  # no wider than the space
            colour, label = figures.colour(results, agent), None if i else agent
            axes.plot(*outline, color=colour, linewidth=1.1, label=label)
    axes.set_aspect("equal", adjustable="datalim")
    figures.legend(axes)
    caption = (
        "Where the kernel's weight falls to 1/e, in observed units: one outline for each trial."
    )
    return Picture(f"metrics-{task}", figure, caption)
