"""The HOLLER paper's experiments, on small slices."""

import numpy as np

from holler.experiments import run
from holler.experiments.papers import mountain_car
from holler.report.statistics import welch


def test_the_standard_row_reproduces(tmp_path):
    agents = ["euclidean", "paper-5"]
    results = run(mountain_car.DESCRIPTION, tmp_path, tasks=["standard"], agents=agents, jobs=1)
    euclidean, learned = (results.scores("standard", agent, "cumulative") for agent in agents)
    np.testing.assert_allclose(euclidean.mean(), -17_600, rtol=0.1)
    assert learned.mean() > euclidean.mean() and welch(learned, euclidean) < 0.05


def test_any_slice_has_a_report(tmp_path):
    short = mountain_car.DESCRIPTION | {"episodes": 11}
    agents = ["paper-1", "holler-online", "sarsa"]
    results = run(short, tmp_path, trials=1, tasks=["irrelevant"], agents=agents, jobs=1)
    table, curves, metrics = mountain_car.sections(results)
    rows = {row["agent"]: row for row in table.blocks[0].rows}
    assert rows["paper-1"]["paper's cum."] == "-14,500" and rows["sarsa"]["paper's final"] == "–"
    assert len(curves.blocks) == 1 and len(metrics.blocks[0].figure.axes[0].lines) == 1
