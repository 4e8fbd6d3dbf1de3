"""The exported C, compiled with warnings as errors and compared with Python step by step."""

import shutil
import subprocess
from unittest import mock

import numpy as np
import pytest
from click.testing import CliRunner
from rigs import Heater, Lag, heater_table, step_test

import holler
from holler.cli import main

FLAGS = ["-std=c99", "-O2", "-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wvla", "-Werror"]
needs_cc = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")

MAIN = r"""
#include <stdio.h>
#include "rig.h"
#include "other.h"
static rig_state state;
int main(void) {
    float row[RIG_READINGS + 2], move = 0;
    printf("%s\n%d\n", rig_reading_names[0], (int)sizeof state);
    rig_init(&state);
    for (;;) {
        for (int i = 0; i < RIG_READINGS + 2; i++) if (scanf("%f", &row[i]) != 1) return 0;
        if (!isnan(row[1])) rig_applied(&state, &row[1]);
        const int status = rig_step(&state, &row[2], &row[0], &move);
        printf("%d %.9g\n", status, move);
    }
}
"""


def in_c(controller, rows, folder):
    """The first name, the state's size, and each row's status and move."""
    sources = [controller.export(folder / name)[0] for name in ("rig.c", "other.c")]
    (folder / "main.c").write_text(MAIN)
    subprocess.run(["cc", *FLAGS, "main.c", *sources, "-lm", "-o", "rig"], cwd=folder, check=True)
    text = "\n".join(" ".join(map(str, row)) for row in rows).encode()
    done = subprocess.run([folder / "rig"], input=text, capture_output=True, check=True)
    name, size, *lines = done.stdout.decode().splitlines()
    return name, int(size), *np.loadtxt(lines).T


def in_python(controller, plant, targets, faulty=(), manual=(), frozen=()):
    rows, results, seen, move = [], [], plant(0.0), 0.0
    for t, target in enumerate(targets):
        seen = np.float32(rows[-1][2:] if t in frozen else seen) * (np.nan if t in faulty else 1)
        applied = 12.5 if t in manual else np.nan
        controller.targets[next(iter(controller.targets))] = target
        rows.append([target, applied, *seen.tolist()])
        try:
            results.append(
                (0, move := controller.step(seen, [applied] if t in manual else None)[0])
            )
        except ValueError as error:
            results.append((5 if "must have moved" in str(error) else 1, move))
        seen = plant(12.5 if t + 1 in manual else move)
    return rows, *np.transpose(results)


@needs_cc
def test_limits_faults_overrides_and_an_awkward_name(tmp_path):
    name = 'hl_T */ "°C" ??/ %s \\'
    log = holler.read_log(heater_table().rename(columns={"PV": name}), action="OP")
    controller = holler.Controller(
        log, {name: 50}, {"OP": (0.1, 70.3)}, {"T2": (None, 66)}, {"OP": 4.1}
    )
    heater = Heater()
    rows, statuses, moves = in_python(
        controller,
        lambda heat: [*heater(heat).values()],
        np.repeat([50, 35, 54, 45], 200),
        faulty={40, 41, *range(300, 309)},
        manual={0, *range(120, 140)},
        frozen=range(590, 760),
    )
    shown, size, c_statuses, c_moves = in_c(controller, rows, tmp_path)
    assert shown == name and (statuses == 1).sum() == 4 and size < 40_000
    assert statuses[759] == 5 and not statuses[760:].any()
    np.testing.assert_array_equal(c_statuses, statuses)
    np.testing.assert_allclose(c_moves, moves, atol=2e-3)
    c_moves = c_moves.astype(np.float32).astype(float)
    assert c_moves.min() >= 0.1 and c_moves.max() <= 70.3
    assert np.abs(np.diff(c_moves[141:])).max() <= 4.1


@needs_cc
def test_a_bent_plant_and_a_target_out_of_range(tmp_path):
    def bend(y):
        return 20 * np.tanh(y / 15)

    controller = holler.Controller(step_test(Lag(1, [15, 4], 20), after=bend), {"PV": 0})
    path = Lag(1, [15, 4], 20)
    rows, _, moves = in_python(controller, lambda u: [bend(path(u))], np.repeat([15, -4], 150))
    *_, statuses, c_moves = in_c(controller, [*rows, [900, *rows[-1][1:]]], tmp_path)
    np.testing.assert_allclose(c_moves, [*moves, moves[-1]], atol=1e-3)
    assert statuses.tolist() == [0] * 300 + [2]
    with pytest.raises(ValueError, match="name the file"):
        controller.export(tmp_path / 'a"b.c')


def test_a_folder_named_like_a_header_of_c_gets_its_code(tmp_path, monkeypatch):
    monkeypatch.setattr("holler.report.control.sections", lambda controller: [])
    monkeypatch.setattr("holler.report.model.png", lambda log: b"")
    monkeypatch.setattr("holler.control.controller.Controller", made := mock.Mock())
    made().export.return_value = "source", "header"
    monkeypatch.chdir(tmp_path)
    heater_table()[["PV", "OP"]].to_csv("rig.csv", index=False)
    command = "control rig.csv --action OP --target PV=50 --out limits"
    assert CliRunner().invoke(main, command.split()).exit_code == 0
    assert made().export.call_args.args[0].name == "controller.c"


def test_the_commands_write_their_files(tmp_path):
    heater_table().rename(columns={"hum": "<b>"}).to_csv(log := tmp_path / "rig.csv", index=False)
    common = [str(log), "--action", "OP", "--out", str(out := tmp_path / "heater")]
    wishes = ["--target", "PV=50", "--limit", "T2<=70", "--rate", "OP=5", "--bound", "5<=OP<=90"]
    done = CliRunner().invoke(main, ["control", *common, *wishes])
    assert done.exit_code == 0 and "Kp" in done.output and "Settling time" in done.output
    assert {p.name for p in out.iterdir()} == {
        "controller.holler",
        "heater.c",
        "heater.h",
        "report.html",
    }
    assert "<b>" not in (out / "report.html").read_text("utf-8")
    assert "as it was read" in (out / "report.html").read_text("utf-8")
    controller = holler.load(out / "controller.holler")
    assert 68 < controller.verdict.limits["T2"][1] < 70
    assert controller.step({"PV": 30, "T2": 33, "room": 20}, {"OP": 17})["OP"] == pytest.approx(22)

    done = CliRunner().invoke(main, ["model", *common])
    assert "disturbance" in done.output and "Step responses" in (out / "report.html").read_text(
        "utf-8"
    )
    assert holler.load(out / "model.holler").roles_["<b>"] == "junk"
    for wrong, said in [(["--target", "PV"], "NAME=50"), (["--target", "PV=900"], "step test")]:
        done = CliRunner().invoke(main, ["control", *common, *wrong])
        assert done.exit_code and said in done.output
