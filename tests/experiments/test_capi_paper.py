"""The CAPI paper's experiments, on a slice."""

import pytest

from holler import experiments
from holler.experiments.papers import baby_toy, maze
from holler.report.page import Picture, TextTable


def blocks(sections, kind):
    return [block for section in sections for block in section.blocks if isinstance(block, kind)]


def test_the_maze_report_shows_costs_and_judges_claims(tmp_path):
    agents = ["capi", "q-learning", "mancapi-literal"]
    results = experiments.run(
        maze.DESCRIPTION, tmp_path, trials=1, tasks=["10x10", "20x20"], agents=agents, jobs=1
    )
    sections = maze.sections(results)
    costs, claims, scaling = blocks(sections, TextTable)
    assert [row["converged"] for row in costs.rows] == ["1 of 1", "1 of 1", "0 of 1"]
    assert costs.rows[2]["steps"] == "> 160,000"
    assert [row["holds"] for row in claims.rows] == ["yes", "yes"]
    assert len(scaling.rows) == 4 and len(blocks(sections, Picture)) == 6

    last = results.outcomes("20x20", "q-learning")[0]
    ended = last.lengths[last.lengths < 200].sum() + last.steps - last.lengths.sum()
    assert last.evaluations[-1]["terminating_steps"] == ended < last.steps


def test_baby_toy_makes_no_claim_about_agents_that_were_not_run(tmp_path):
    results = experiments.run(baby_toy.DESCRIPTION, tmp_path, trials=1, agents=["capi"], jobs=1)
    (costs,) = blocks(baby_toy.sections(results), TextTable)
    assert costs.rows[0]["converged"] == "1 of 1"
    last = results.outcomes("baby-toy", "capi")[0].evaluations[-1]
    assert last["return"] == pytest.approx(last["optimal"], rel=0.05)
