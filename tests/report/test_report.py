import base64
import csv
import re
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

import holler
from holler.cli import main
from holler.data.store import Entry, Manifest, Outcome, Store
from holler.experiments import comparison, figures, film, load, survey, train, write_report
from holler.report.page import Picture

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
    first, _, across = comparison.sections(store_returns(tmp_path, returns), printed=True)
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
    _, summary, tests = comparison.sections(results, printed=True)[0].blocks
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


def test_train_saves_the_agent_and_draws_it(tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "RESOLUTION", 8)
    monkeypatch.setattr(film, "MAX_FRAMES", 4)
    task = "holler/MountainCar-v0"
    result = cli("train", task, "--agent", "sarsa", "--steps", 450, "--seed", 3, "--out", tmp_path)
    assert re.search(r"Greedy return, 100 episodes +-\d", result.output)
    by_hand, saved = holler.Sarsa(task, seed=3).learn(450), holler.load(tmp_path / "agent.holler")
    np.testing.assert_array_equal(saved.q_values([-0.5, 0]), by_hand.q_values([-0.5, 0]))
    assert list(load(tmp_path).episodes["return"]) == list(by_hand.episode_returns)
    drawn = {path.stem for path in (tmp_path / "figures").iterdir()}
    assert drawn == {"learning-curve", "value", "policy", "sensor-importance"}
    assert any(link.startswith("data:image/gif") for link in Page(tmp_path / "report.html").links)


MODULE = """
import gymnasium as gym, toy_experiment

class Rig(toy_experiment.Corridor):
    metadata = {"render_modes": ["rgb_array"]}  # but it takes no render_mode
    taken = 0

    def step(self, action):
        self.taken += 1
        if self.taken == self.tag:
            raise KeyError("the cable came loose")
        return super().step(action)

gym.register("SoundRig-v0", Rig)
gym.register("LooseRig-v0", Rig, kwargs={"tag": 1500})
"""


def test_train_on_a_users_env_loses_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(survey, "RESOLUTION", 8)
    monkeypatch.setattr(train, "publish", lambda results: "")
    (tmp_path / "my_rigs.py").write_text(MODULE)
    result = cli("train", "my_rigs:SoundRig-v0", "--agent", "sarsa", "--steps", 50, "--out", "out")
    assert result.exit_code == 0
    assert "render_mode" in load("out").trials["extras"][0]["no_animation"]

    result = cli("train", "my_rigs:LooseRig-v0", "--agent", "sarsa", "--out", "out")
    assert result.exit_code == 1
    assert "my_rigs.py, line 11: KeyError: 'the cable came loose'" in result.output
    assert holler.load(tmp_path / "out" / "agent.holler").steps == 1499
    assert holler.load(tmp_path / "out" / "earlier" / "1" / "agent.holler").steps == 50

    cli("train", "my_rigs:SoundRig-v0", "--agent", "sarsa", "--steps", 0, "--out", "out")
    assert holler.load(tmp_path / "out" / "earlier" / "2" / "agent.holler").steps == 1499


def test_train_refuses_a_log_for_an_agent_that_takes_none(tmp_path):
    log = holler.Transitions([[0, 0]], [1], [[1, 1]])
    with pytest.raises(ValueError, match=r"Walker cannot learn from a log"):
        train.train("toy_experiment:Corridor", "toy_experiment:Walker", 9, 0, tmp_path, log)


def test_train_repeats_code_that_draws_from_the_global_generator(tmp_path, monkeypatch):
    monkeypatch.setattr(train, "publish", lambda results: "")
    for out in "ab":
        command = "train toy_experiment:Corridor --agent toy_experiment:Walker --steps 200 --out"
        cli(*command.split(), tmp_path / out)
    pd.testing.assert_frame_equal(load(tmp_path / "a").episodes, load(tmp_path / "b").episodes)


def test_a_cosine_and_its_sine_are_mapped_as_an_angle(tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "RESOLUTION", 8)
    monkeypatch.setattr(film, "MAX_FRAMES", 1)
    monkeypatch.setattr(train, "SCORE_EPISODES", 1)
    monkeypatch.setattr(train, "publish", lambda results: "")
    cli(
        "train",
        "holler/Pendulum-v1",
        "--agent",
        "toy_experiment:Admirer",
        "--steps",
        0,
        "--out",
        tmp_path,
    )
    found = load(tmp_path).trials["extras"][0]
    assert list(found["axes"]) == ["θ", "angular velocity"]
    low, high = found["extent"][:2]
    angles = low + (np.arange(8) + 0.5) / 8 * (high - low)
    np.testing.assert_allclose(found["value"], np.tile(np.sin(angles), (8, 1)), atol=1e-6)
    assert list(found["importance"]) == [0, 1, 0]


def test_a_grid_is_mapped_cell_by_cell(tmp_path, monkeypatch):
    monkeypatch.setattr(train, "SCORE_EPISODES", 1)
    monkeypatch.setattr(train, "publish", lambda results: "")
    monkeypatch.setattr(survey, "film", lambda trial, length: {})
    cli("train", "holler/Maze-v0", "--agent", "q-learning", "--steps", 500, "--out", tmp_path)
    found, agent = load(tmp_path).trials["extras"][0], holler.load(tmp_path / "agent.holler")
    assert list(found["axes"]) == ["column", "row"]
    columns, rows = (
        np.arange(low + 0.5, high, dtype=int) for low, high in found["extent"].reshape(2, 2)
    )
    assert found["value"].tolist() == [
        [agent.q_values([r, c]).max() for c in columns] for r in rows
    ]
