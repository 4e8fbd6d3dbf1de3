"""The page of `holler control`: the verdict, and simulated responses beside a tuned PID's."""

from typing import Any

import numpy as np

from holler.control.controller import Controller
from holler.control.trials import Trace
from holler.control.tuning import tune_pids
from holler.control.verdict import LEAD_IN, approach, duration, step_figures
from holler.report import figures, model
from holler.report.formatting import clock
from holler.report.page import Block, Picture, Section, TextTable, Tiles

LOAD = -0.5  # of the move that the step in the targets needs
DERIVATIVE_FILTER = 8  # as in csrc/control/loop.c


def sections(controller: Controller) -> list[Section]:
    """The verdict, the two loops, and then the model's own page."""
    verdict, plant, design = controller.verdict, controller._plant, controller._design
    period, names = verdict.period, list(controller.targets)
    tiles = {
        "Held-out fit (R²)": f"{min(verdict.fit.values()):.3f}",
        "Settling time": duration(max(verdict.settling_time.values()), period),
        "Overshoot": f"{max(verdict.overshoot.values()):.0%}",
        "Stable up to a gain of": f"×{verdict.gain_tolerance[1]:g}",
    }
    rows = [{"check": heading, "finding": text} for heading, text in verdict.rows().items()]
    rows += [{"check": "Note", "finding": note} for note in verdict.notes]

    pids, true = tune_pids(controller._unlimited, plant), plant.variant()
    targets, loops = controller.targets.scaled(), {"holler": pids[:0], "PID": pids}
    quiet, trial = approach(plant, targets, 24), approach(plant, targets, 10, LOAD)
    runs = {name: trial.run(design, true, loop) for name, loop in loops.items()}
    scores = []
    for name, run in runs.items():
        times, overshoots = step_figures(quiet.run(design, true, loops[name]))
        error = np.abs(run.outputs[:, 0] - run.targets[:, 0]).mean()
        travel = np.abs(np.diff(run.actions[:, 0])).mean()
        scores.append(
            {
                "simulated": name,
                f"mean error of {names[0]}": f"{error:.3g}",
                "settling time": duration(times.max(), period),
                "overshoot": f"{overshoots.max():.0%}",
                f"mean move of {controller.actions[0]}": f"{travel:.2g}",
            }
        )
    unit, size = ("s", period) if period else ("steps", 1)
    gains = [
        {
            "PID": f"{controller.actions[pid['action']]} on {names[pid['output']]}",
            "Kp": f"{pid['gain']:.3g}",
            f"Ti ({unit})": f"{pid['integral'] * size:.3g}",
            f"Td ({unit})": f"{pid['derivative'] * size:.3g}",
        }
        for pid in pids
    ]
    form = (
        "For where only a PID can be installed: Kp (e + ∫e dt / Ti − Td dy/dt), with e the target "
        f"less the reading y, and the derivative filtered over Td/{DERIVATIVE_FILTER}. It is tuned "
        "on the same model in the same way, and knows no limits and no disturbances."
    )
    caption = (
        "A step to the targets, and then an unmeasured load, on the model with the log's noise."
    )
    compared: list[Block] = [
        Picture("responses", _responses(controller, runs), caption),
        TextTable(scores, printed=True),
        TextTable(gains, form, printed=True),
    ]
    return [
        Section("Verdict", [Tiles(tiles), TextTable(rows, printed=True)]),
        Section("Simulated responses", compared),
        *model.sections(controller.model),
    ]


def _responses(controller: Controller, runs: dict[str, Trace]) -> Any:
    plant, ours = controller._plant, runs["holler"]
    names = [controller._columns[column] for column in plant.columns]
    size, unit = clock(n := len(ours.targets), controller._log.period)
    times, count = (np.arange(n) - LEAD_IN) * size, len(names) + len(controller.actions)
    figure = figures.blank(8, 1.0 + 1.45 * count)
    panels = figure.subplots(count, sharex=True)
    for i, (axes, name) in enumerate(zip(panels, [*names, *controller.actions], strict=True)):
        figures.titled(axes, name, unit if i == count - 1 else "")
        axes.axvline(times[n // 2], color=figures.GREY, linewidth=0.8, linestyle=":", label="load")
        if i < len(controller.targets):
            model.line(
                axes,
                times,
                ours.targets[:, i],
                figures.INK,
                "target",
                linewidth=0.8,
                linestyle="--",
            )
        for end in plant.wishes.limits.get(plant.columns[i], ()) if i < len(names) else ():
            if np.isfinite(end):
                axes.axhline(end, color=figures.PALETTE[3], linewidth=1.2)
                axes.annotate(
                    "limit",
                    (1, end),
                    (-2, -3),
                    xycoords=("axes fraction", "data"),
                    textcoords="offset points",
                    ha="right",
                    va="top",
                    color=figures.PALETTE[3],
                    fontsize=9,
                )
        for label, colour in (("PID", figures.VERMILION), ("holler", figures.BLUE)):
            values = np.hstack([runs[label].outputs, runs[label].actions])[:, i]
            model.line(axes, times, values, colour, label, linewidth=1.5 if i < len(names) else 1.0)
    figures.legend(panels[0])
    return figure
