"""The HOLLER paper's Table 1 beside ours, its curves, and the metrics that were learned."""

from collections.abc import Sequence

import numpy as np

from holler.data.results import Results
from holler.report import figures
from holler.report.formatting import mean_and_error, p_value
from holler.report.page import Block, Picture, Section, TextTable
from holler.report.statistics import welch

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
ELLIPSES = ("euclidean", "paper-5", "holler-1", "holler-online")


def sections(results: Results) -> list[Section]:
    """The sections for whichever tasks and agents have results."""
    tasks = [task for task in PUBLISHED if task in results.tasks]
    found: dict[str, Sequence[Block]] = {
        "Table 1": [_table(results, tasks), *_learned_matrix(results)] if tasks else [],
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
