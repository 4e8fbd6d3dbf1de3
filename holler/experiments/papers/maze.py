"""The maze experiments of Zang and Isbell, "Similarity in Reinforcement Learning", §6.1."""

from math import inf
from typing import Any

import holler
from holler.data.results import Results
from holler.experiments.papers import convergence
from holler.experiments.papers.convergence import claim, cost, cost_table, curves, evaluation
from holler.experiments.papers.retrieval import draw_retrieval
from holler.report import figures
from holler.report.page import Block, Picture, Section, TextTable

SIZES = {f"{size}x{size}": size for size in (10, 20, 35, 50, 70)}
MAIN_TASKS = ("20x20", "50x50")
SCALED_AGENTS = ("capi", "q-learning")  # the only ones on the other sizes

DESCRIPTION: dict[str, Any] = {
    "title": "CAPI in the maze",
    "trials": 10,
    "tasks": {
        task: {
            "env": "holler/Maze-v0",
            "args": {"size": size},
            "per_trial": {"layout_seed": "seed"},
            "steps": 400 * size**2,
            "evaluation": evaluation(every=size**2 // 20),
        }
        for task, size in SIZES.items()
    },
    "agents": {
        name: agent
        if name in SCALED_AGENTS
        else agent | {"tasks": {task: {"skip": True} for task in SIZES if task not in MAIN_TASKS}}
        for name, agent in convergence.AGENTS.items()
    },
}


def sections(results: Results) -> list[Section]:
    """The costs and curves of learning, the paper's claims, the scaling run, and retrieval."""
    tasks = [task for task in SIZES if task in results.tasks]
    main = [task for task in tasks if task in MAIN_TASKS]
    blocks: list[Block] = [convergence.METHOD]
    blocks.append(cost_table(results, main or tasks, "The maze: median cost of converging"))
    if claims := _claims(results):
        blocks.append(TextTable(claims, "The paper's claims on the maze", printed=True))
    blocks += [picture for task in main for picture in curves(results, task)]
    found = [Section("CAPI in the maze", blocks)]
    if len(tasks) > 1:
        found.append(_scaling(results, tasks))
    return [*found, _retrieval()]


def _claims(results: Results) -> list[dict[str, str]]:
    q, small, large = "q-learning", "20x20", "50x50"
    claims: list[tuple[Any, ...]] = [
        ("20x20: CAPI takes fewer steps than Q-learning", small, q, "capi", (1, inf)),
        ("20x20: ManCAPI takes the most", small, "mancapi-literal", q, (1, inf)),
        ("the same, with stored backups", small, "mancapi", q, (1, inf)),
        ("50x50: both take about 11,000 steps", large, q, "capi", (0.5, 2)),
        (
            "without time-outs, CAPI takes far fewer",
            large,
            q,
            "capi",
            (2, inf),
            "terminating_steps",
        ),
        ("50x50: CAPI takes less time", large, q, "capi", (1, inf), "seconds"),
        ("70x70: about 10 times faster, in steps", "70x70", q, "capi", (5, inf)),
        ("the same, in time", "70x70", q, "capi", (5, inf), "seconds"),
    ]
    return [row for each in claims for row in claim(results, *each)]


def _scaling(results: Results, tasks: list[str]) -> Section:
    pictures = []
    for column in "steps", "seconds":
        figure, axes = figures.canvas("Scaling", "size of the maze", f"median {column} to converge")
        for agent in SCALED_AGENTS:
            if run := [task for task in tasks if results.outcomes(task, agent)]:
                x = [SIZES[task] ** 2 for task in run]
                y = [cost(results, task, agent, column)[0] for task in run]
                axes.plot(x, y, "o-", color=figures.colour(results, agent), label=agent)
        figures.logarithmic(axes.xaxis)
        figures.logarithmic(axes.yaxis)
        axes.set_xticks([SIZES[task] ** 2 for task in tasks], tasks)
        figures.legend(axes)
        pictures.append(Picture(f"scaling-{column}", figure))
    table = cost_table(results, tasks, "The scaling run", SCALED_AGENTS)
    text = "The paper says that CAPI scales about as well as Q-learning, and is ten times faster."
    return Section("Scaling with the size of the maze", [text, table, *pictures])


def _retrieval() -> Section:
    blocks: list[Block] = [
        "Both agents hold the same cases, and are asked about the blue cell. Red cells are mines. "
        "The green goal in the sealed room is worth 10, and the one outside 100. Projection finds "
        "cases that the agent can reach, and the paths to them. Manhattan distance looks through "
        "the wall."
    ]
    for kind in holler.CAPI, holler.ManCAPI:
        figure = figures.blank(height=3.9)
        draw_retrieval(kind, figure.add_subplot())
        blocks.append(Picture(f"retrieval-{kind.__name__.lower()}", figure))
    return Section("What is retrieved", blocks)
