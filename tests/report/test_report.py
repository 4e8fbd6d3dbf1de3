import base64
import csv
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

from holler.cli import main
from holler.data.store import Entry, Manifest, Outcome, Store
from holler.experiments import load, write_report
from holler.report import comparison, figures
from holler.report.page import Picture, Section

TASK = "../<script>x</script> $\\bad{$ 山"
AGENTS = ['=1+1,"a"', "_hidden & <b>", "-2"]


def store_returns(folder, returns, lengths=None, unit="episodes"):
    """Results with these returns, given by task and agent as a row for each trial."""
    store = Store(folder)
    cells = [Entry(*key, len(rows), f"{i:020x}") for i, (key, rows) in enumerate(returns.items())]
    store.begin(Manifest("<i>title</i>", cells))
    for cell, rows in zip(cells, returns.values(), strict=True):
        for index, row in enumerate(np.array(rows, float)):
            steps = np.array(lengths or [1] * len(row))
            outcome = Outcome(index, steps.sum(), 0.1, steps, row, [], {}, {unit: len(row)}, {})
            store.save(cell.key, index, outcome)
    return load(folder)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.links = set(), [], []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts.append(text)


def cli(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def test_names_stay_text_everywhere(tmp_path):
    rng = np.random.default_rng(0)
    store_returns(tmp_path, {(TASK, agent): rng.random((3, 4)) for agent in AGENTS})
    with matplotlib.rc_context({"text.usetex": True}):  # as in a user's matplotlibrc
        assert cli("report", tmp_path).exit_code == 0

    page = Page(tmp_path / "report.html")
    assert not page.tags & {"script", "b", "i", "link"}
    assert {TASK, *AGENTS, "<i>title</i>"} <= {*page.texts}
    (image,) = (link for link in page.links if not link.startswith("#"))
    svg = ElementTree.fromstring(base64.b64decode(image.removeprefix("data:image/svg+xml;base64,")))
    assert {TASK, *AGENTS} <= {text.strip() for text in svg.itertext()}

    with (tmp_path / "episodes.csv").open(encoding="utf-8") as file:
        names = {row["agent"] for row in csv.DictReader(file)}
    assert names == {"'" + AGENTS[0], AGENTS[1], "'-2"}
    written = pd.read_csv(tmp_path / "episodes.csv")
    stored = load(tmp_path).episodes
    pd.testing.assert_frame_equal(written.drop(columns="agent"), stored.drop(columns="agent"))
    assert set(stored["agent"]) == {*AGENTS}
    saved = sorted(path.name for path in (tmp_path / "figures").iterdir())
    assert saved == [f"script-x-script-bad-learning.{kind}" for kind in ("pdf", "svg")]


def test_no_formula_appears_where_semicolons_part_the_cells(tmp_path):
    store_returns(tmp_path, {("t; @x", "a;=1+1;b"): [[1]]})
    write_report(tmp_path)
    row = (tmp_path / "episodes.csv").read_text().splitlines()[1]
    assert row == "t;' @x,a;'=1+1;b,0,0,1,1.0"


def test_no_figure_is_left_showing_former_results(tmp_path):
    store_returns(tmp_path, {("t", "a"): [[1, 2]]})
    write_report(tmp_path, ["pdf"])
    former = (pdf := tmp_path / "figures" / "t-learning.pdf").read_bytes()
    store_returns(tmp_path, {("t", "a"): [[1, 2], [5, 3]]})
    write_report(tmp_path)
    assert pdf.read_bytes() != former


def test_tables_hold_the_statistics_of_the_trials(tmp_path):
    rng = np.random.default_rng(0)
    returns = {
        (task, a): rng.normal(i / 2, 1, (8, 9)) for task in "st" for i, a in enumerate("abc")
    }
    first, _, across = comparison.sections(store_returns(tmp_path, returns))
    _, summary, tests, _ = first.blocks
    final = {agent: returns["s", agent][:, -5:].mean(axis=1) for agent in "abc"}
    assert (
        summary.rows[2]["final return"] == f"{final['c'].mean():.3f} ± {stats.sem(final['c']):.3f}"
    )
    assert summary.rows[2]["IQM of final return"].startswith(
        f"{stats.trim_mean(final['c'], 0.25):.3f} ["
    )
    assert [row["A"] + row["B"] for row in tests.rows] == ["cb", "ca", "ba"]
    p = max(stats.ttest_ind(final[a], final[b], equal_var=False).pvalue for a, b in ("cb", "ba"))
    assert max(row["Welch p"].lstrip("<") for row in tests.rows) == f"{p:.3f}"
    assert [row["agent"] for row in across.blocks[0].rows] == ["c", "b", "a"]


def test_the_same_trials_give_the_same_intervals_whatever_the_global_generator(tmp_path):
    def page(seed):
        np.random.seed(seed)  # noqa: NPY002
        write_report(tmp_path)
        assert np.random.random() == np.random.RandomState(seed).random()  # noqa: NPY002
        return (tmp_path / "report.html").read_text("utf-8")

    rng = np.random.default_rng(0)
    store_returns(tmp_path, {("t", agent): rng.random((9, 2)) for agent in "ab"})
    assert page(1) == page(2)


def test_tables_own_up_to_unequal_budgets_and_to_tests_not_made(tmp_path):
    results = store_returns(tmp_path, {("t", "a"): [[1]], ("t", "b"): [[1, 2]]})
    _, summary, tests = comparison.sections(results)[0].blocks
    assert [row["budget"] for row in summary.rows] == ["1 episode", "2 episodes"]
    assert tests.rows[0]["significant"] == "–"


def test_a_sensors_name_cannot_break_its_figure():
    figure, _ = figures.canvas("", "flow\x08 $\\rate$", "")
    with figures.style():
        svg = ElementTree.fromstring(Picture("", figure).svg)
    assert "flow  $\\rate$" in svg.itertext()


def test_curves_against_steps_follow_the_episode_under_way(tmp_path):
    results = store_returns(tmp_path, {("t", "a"): [[-3, -1], [-5, -1]]}, [3, 1], "steps")
    (line,) = figures.learning_curves(results, "t").axes[0].lines
    assert line.get_xydata().tolist() == [[1, -4], [2, -4], [3, -4], [4, -1]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run missing.toml", "missing.toml: No such file"),
        ("report .", "holds no results"),
        ("reproduce mountaincar", "did you mean 'mountain-car'?"),
        ("train MountainCar-v9", "did you mean 'MountainCar-v0'?"),
        ("train MountainCar2D-v0", "did you mean 'holler/MountainCar2D-v0'?"),
        ("train MountainCar-v0 --agent sarssa", "did you mean 'Sarsa'?"),
        ("train Pendulum-v1 --agent sarsa", "Sarsa supports Discrete actions"),
    ],
)
def test_a_mistake_is_one_sentence_and_leaves_nothing(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    result = cli(*arguments.split())
    assert result.exit_code == 1
    assert re.fullmatch(f"Error: .*{re.escape(message)}.*\n", result.output)
    assert not list(tmp_path.iterdir())


def test_a_curve_that_a_papers_section_has_is_not_drawn_again(tmp_path):
    returns = {("task", agent): np.arange(12.0).reshape(2, 6) for agent in "abc"}
    results = store_returns(tmp_path, returns)
    above = Section("Paper", [Picture("one", figures.learning_curves(results, "task", ["a", "c"]))])
    picture = comparison.sections(results, [above])[0].blocks[0]
    assert [line.get_label() for line in picture.figure.axes[0].lines] == ["b"]
