"""The sections of a report that compare agents, on each task and across tasks."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from holler.data.results import FINAL_EPISODES, Results, has_reached
from holler.data.store import Outcome
from holler.report import figures, statistics
from holler.report.formatting import count, interval, mean_and_error, number, p_value
from holler.report.page import Block, Picture, Section, TextTable
from holler.report.statistics import RESAMPLES, Array

MAX_PAIRED = 5  # with more agents than this, only the best is compared with each of the others
MAX_DRAWN = 24  # tasks whose curves are drawn
METHODS = (
    f"Brackets and bands are 95% percentile bootstrap intervals from {RESAMPLES:,} resamples of "
    "the trials; with fewer than about ten trials they are too narrow. IQM is the mean without the "
    "lowest and highest quarter of trials. P(A beats B) is the chance that a trial of A scores "
    "better than a trial of B, with ties as halves. Welch's t-test is two-sided, and Holm's "
    "correction covers all pairs of agents on one task and score. Episodes spent on collecting "
    "data count like any others."
)


class Score(NamedTuple):
    """A column of `Results.trials` that agents are ranked by."""

    column: str
    label: str
    meaning: str
    sign: int = 1


FINAL = Score("final", "final return", f"the mean of a trial's last {FINAL_EPISODES} episodes")
CUMULATIVE = Score("cumulative", "cumulative return", "the sum over all of a trial's episodes")
GREEDY = Score("greedy", "greedy return", "the result of a trial's last evaluation")
STEPS = Score("steps", "steps", "to reach the target, or the whole budget if it was not", -1)


def _scores_for(results: Results, task: str) -> list[Score]:
    """What is worth comparing on a task, the chief score first."""
    trials = [results.outcomes(task, agent)[0] for agent in results.agents_on(task)]
    if all("until" in trial.settings.get("evaluation", {}) for trial in trials):
        return [STEPS]
    evaluated = all(trial.evaluations and "return" in trial.evaluations[-1] for trial in trials)
    budgets = {trial.settings.get("episodes") for trial in trials}
    by_episodes = len(budgets) == 1 and None not in budgets  # or sums are of unlike things
    return [GREEDY if evaluated else FINAL, *[CUMULATIVE] * by_episodes]


def _samples(results: Results, task: str, score: Score) -> dict[str, Array]:
    """Each agent's scores, signed so that more is better, the best agent first."""
    found = {a: score.sign * results.scores(task, a, score.column) for a in results.agents_on(task)}
    ranked = sorted((a for a in found if len(found[a])), key=lambda a: -found[a].mean())
    return {agent: found[agent] for agent in ranked}


def _pairs(ranked: Sequence[str]) -> list[tuple[str, str]]:
    if len(ranked) > MAX_PAIRED:
        return [(ranked[0], other) for other in ranked[1:]]
    return list(itertools.combinations(ranked, 2))


def _budget(trial: Outcome) -> str:
    unit = "step" if "steps" in trial.settings else "episode"
    return count(trial.settings[f"{unit}s"], unit)


def _summary(results: Results, task: str, scores: Sequence[Score], printed: bool) -> TextTable:
    rows = []
    budgets = {a: _budget(results.outcomes(task, a)[0]) for a in results.agents_on(task)}
    for agent, budget in budgets.items():
        trials = results.outcomes(task, agent)
        row = {"agent": agent, "trials": str(len(trials))}
        if len(set(budgets.values())) > 1:  # or the comparison would pass for a fair one
            row["budget"] = budget
        if STEPS in scores:
            until = trials[0].settings["evaluation"]["until"]
            row["reached"] = str(sum(has_reached(trial.evaluations[-1], until) for trial in trials))
        found = [results.scores(task, agent, score.column) for score in scores]
        for score, values in zip(scores, found, strict=True):
            lacking = f" ({len(values)} with a score)" * (0 < len(values) < len(trials))
            row[score.label] = mean_and_error(values) + lacking
        iqm = interval(statistics.iqm_interval(found[0])) if len(found[0]) else "–"
        seconds = np.mean([trial.seconds for trial in trials])
        rows.append(row | {f"IQM of {scores[0].label}": iqm, "CPU s": f"{seconds:,.3f}"})
    meanings = "; ".join(f"{score.label}: {score.meaning}" for score in scores)
    return TextTable(rows, f"{task}: mean ± standard error ({meanings}).", printed)


def _tests(samples: dict[str, Array], score: Score) -> TextTable:
    pairs = _pairs(list(samples))
    ps = [statistics.welch(samples[a], samples[b]) for a, b in pairs]
    # The best agent was picked after the fact, so the family is all pairs, shown or not.
    family = len(samples) * (len(samples) - 1) // 2
    rows = [
        {
            "A": a,
            "B": b,
            "difference": number(score.sign * (samples[a].mean() - samples[b].mean())),
            "P(A beats B)": interval(
                statistics.improvement_interval([(samples[a], samples[b])]), 10
            ),
            "Welch p": p_value(p),
            "Holm p": p_value(adjusted),
            "significant": "–" if np.isnan(adjusted) else "yes" if adjusted < 0.05 else "no",
        }
        for (a, b), p, adjusted in zip(pairs, ps, statistics.holm(ps, family), strict=True)
    ]
    tests = count(family, "pair")
    return TextTable(rows, f"A against B in {score.label}, corrected for {tests}, at the 5% level.")


def _curves(results: Results, task: str, chief: Score, drawn: Sequence[Picture]) -> list[Block]:
    agents, note = results.agents_on(task), "Mean over trials, with its 95% bootstrap interval."
    if len(agents) > len(figures.PALETTE):
        agents = list(_samples(results, task, chief))[: len(figures.PALETTE) - 3]
        note += f" The best {len(agents)} agents are drawn."
    new = [a for a in agents if not any(figures.has_curve(p.figure, task, a) for p in drawn)]
    note += " The other agents' curves are above." * (len(new) < len(agents))
    agents = new
    trials = [trial for agent in agents for trial in results.outcomes(task, agent)]
    pictures: list[Block] = []
    if chief != STEPS and any(len(trial.returns) for trial in trials):
        figure = figures.learning_curves(results, task, agents)
        pictures.append(Picture(f"{task} learning", figure, note))
    if any(len(trial.evaluations) > 1 and "return" in trial.evaluations[0] for trial in trials):
        figure = figures.evaluation_curves(results, task, agents)
        pictures.append(Picture(f"{task} evaluation", figure, note))
    return pictures


def _task_section(results: Results, task: str, printed: bool, drawn: Sequence[Picture]) -> Section:
    scores = _scores_for(results, task)
    blocks = _curves(results, task, scores[0], drawn) if task in results.tasks[:MAX_DRAWN] else []
    blocks.append(_summary(results, task, scores, printed))
    for score in scores if len(results.agents_on(task)) > 1 else ():
        if len(samples := _samples(results, task, score)) > 1:
            blocks.append(_tests(samples, score))
    return Section(task, blocks)


def _across_tasks(results: Results) -> list[Section]:
    if len(results.tasks) < 2:
        return []
    tasks = [_samples(results, task, _scores_for(results, task)[0]) for task in results.tasks]
    agents = [agent for agent in results.agents if all(agent in task for task in tasks)]
    if len(agents) < 2:
        return []
    scaled: dict[str, list[Array]] = {agent: [] for agent in agents}
    for task in tasks:
        every = np.concatenate([task[agent] for agent in agents])
        for agent in agents:
            scaled[agent].append((task[agent] - every.min()) / (np.ptp(every) or 1))
    pooled = {agent: statistics.iqm_interval(*scaled[agent]) for agent in agents}
    ranked = sorted(agents, key=lambda agent: -pooled[agent].value)
    ranking = [{"agent": a, "IQM of scaled score": interval(pooled[a], 10)} for a in ranked]
    chances = [
        {"A": a, "B": b, "P(A beats B)": interval(chance, 10)}
        for a, b in _pairs(ranked)
        for chance in [statistics.improvement_interval([(task[a], task[b]) for task in tasks])]
    ]
    blocks = [
        TextTable(ranking, "On each task, 0 is the worst trial of these agents and 1 the best."),
        TextTable(chances, "Averaged over tasks. Intervals resample the trials of each task."),
    ]
    return [Section("Across tasks", blocks)]


def sections(results: Results, above: Sequence[Section] = ()) -> list[Section]:
    """A section for each task, and one across them.

    No curve of the sections `above` is drawn again, and their tables are the terminal's.
    """
    drawn = [block for section in above for block in section.blocks if isinstance(block, Picture)]
    each = [_task_section(results, task, not above, drawn) for task in results.tasks]
    return [*each, *_across_tasks(results)]
