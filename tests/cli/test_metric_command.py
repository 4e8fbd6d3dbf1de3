import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import holler
from holler.cli import main
from holler.report.findings import Findings

PRICE = r"cost $\oops$"


@pytest.fixture(autouse=True)
def rig(tmp_path, monkeypatch):
    """A tank whose level follows its valve, beside a noisy sensor and a dead one."""
    monkeypatch.chdir(tmp_path)
    rng, level, rows = np.random.default_rng(0), 1.0, []
    for second in range(400):
        valve = rng.choice(["open", "shut"])
        rows.append((second, level, rng.normal(), 7, valve))
        level += 0.1 * (valve == "open") - 0.05 * level**0.5
    frame = pd.DataFrame(rows, columns=["Time", "Level", PRICE, "电压", "Valve"])
    frame.to_csv("rig.csv", index=False)
    return frame


def run(*arguments):
    return CliRunner().invoke(main, ["metric", *arguments], catch_exceptions=False)


def test_text_tells_the_reading_and_the_findings():
    result = run("rig.csv", "--action", "valve")
    assert result.exit_code == 0
    words = " ".join(result.stdout.split())
    for part in ("399 transitions", "'open', 'shut'", "Level 100.0%", f"Dropped {PRICE} noise"):
        assert part in words
    assert all(name in words for name in ("learned", "standardised", "euclidean"))
    assert Path("results/metric-rig/metric.png").read_bytes().startswith(b"\x89PNG")


def test_json_stands_alone_and_matches_the_saved_metric():
    result = run("rig.csv", "--action", "VALVE", "--json", "--out", "a/b")
    found = json.loads(result.stdout)
    assert found["transitions"] == 399
    assert found["importance"] == {"Level": 1, PRICE: 0, "电压": 0}
    assert list(found["dropped"]) == [PRICE, "电压"]
    assert found["errors"]["learned"] < found["errors"]["euclidean"]
    assert Path(found["metric"]) == Path("a/b/metric.holler")
    assert holler.load(found["metric"]).feature_importances_.tolist() == [1, 0, 0]
    assert "399 transitions" in result.stderr


def test_a_metric_that_predicts_nothing_says_so():
    def text(error):
        return Findings(99, 1, {"x": 1.0}, {}, {"learned": error}).text()

    assert "hardly better than guessing" in text(1.0)
    assert "guessing" not in text(0.5)


def test_state_is_a_list_or_repeated():
    result = run(
        "rig.csv", "--action", "valve", "--state", "电压,level", "--state", "cost*", "--json"
    )
    assert list(json.loads(result.stdout)["importance"]) == ["电压", "Level", PRICE]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["rig.csv"], "name the action column"),
        (["rig.csv", "--action", "vlave"], "did you mean 'Valve'?"),
        (["rig.csv", "--action", "valve", "--reward", "gain"], "no reward column 'gain'"),
        (["empty.csv", "--action", "valve"], "empty.csv: the file is empty"),
        (["short.csv", "--action", "valve"], "too short"),
        (["bad.csv", "--action", "valve"], "line 5, column 'Level' has no value (--skip-bad-rows"),
        (["absent.csv", "--action", "valve"], "absent.csv: No such file"),
    ],
)
def test_bad_input_gets_one_sentence_and_leaves_nothing(rig, arguments, message):
    Path("empty.csv").touch()
    rig[:6].to_csv("short.csv", index=False)
    rig.assign(Level=rig.Level.mask(rig.Time == 3)).to_csv("bad.csv", index=False)
    result = run(*arguments)
    assert result.exit_code == 1
    assert message in result.stderr
    assert result.stderr.count("\n") == 1
    assert not Path("results").exists()


def test_fault_codes_are_named(rig):
    log = holler.read_log(rig, action="Valve")
    rewards = np.where(np.arange(len(log)) == 50, 9.9e37, log.observations[:, 0])
    log = holler.Transitions(
        log.observations, log.actions, log.next_observations, rewards, names=log.names
    )
    findings = Findings.of(log, holler.Holler().fit(log))
    (fault,) = findings.faults
    assert "9.9e+37" in fault
    assert f"fault code\n  {fault}" in findings.text()


def test_several_logs_are_read_as_one_and_drawn(rig):
    rig.to_json("later.jsonl", orient="records", lines=True)
    result = run("rig.csv", "later.jsonl", "--action", "valve", "--period", "2", "--json")
    found = json.loads(result.stdout)
    assert (found["transitions"], found["episodes"]) == (398, 2)
    assert "a tick every 2 s" in result.stderr
    assert Path(found["log"]).read_bytes().startswith(b"\x89PNG")


def test_a_set_point_ranks_below_the_sensors_that_predict():
    heater = Path(__file__).parents[2] / "examples" / "heater.csv"
    log = holler.read_log(heater, action="OP")
    findings = Findings.of(log, holler.Holler().fit(log))
    assert findings.ranked()[:2] == ["T2", "PV"]
    assert list(findings.predicts["T2"]) == ["change of T2", "change of PV"]
    assert "PV_SP no clear gain" in " ".join(findings.text().split())
