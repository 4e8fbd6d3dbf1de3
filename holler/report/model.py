"""The page of `holler model`: held-out free runs, and step responses with their uncertainty."""

from typing import TYPE_CHECKING, Any

import numpy as np

from holler.control.verdict import duration
from holler.data.transitions import Transitions
from holler.model.model import TRIAL_RUN, Model, restarted
from holler.model.responses import OUTPUT, Responses
from holler.model.samples import names_of, samples
from holler.report import figures
from holler.report.formatting import clock
from holler.report.page import Bitmap, Block, Picture, Section, TextTable
from holler.report.timeline import png

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_PICTURES = 12  # of each kind


def as_read(log: Transitions) -> Section:
    """The log itself, so that a misreading is seen at once."""
    return Section("The log, as it was read", [Bitmap("log", "png", png(log))])


def sections(model: Model) -> list[Section]:
    """What was found, how well it predicts, and how it responds."""
    log, predictor = model._parts
    runs = _held_out(model)
    scores = {
        name: 1 - np.mean((run - seen) ** 2) / np.var(seen) for name, (_, seen, run) in runs.items()
    }
    rows = [
        {
            "column": name,
            "role": role,
            "held-out R²": f"{scores[name]:.3f}" if name in scores else "",
            "dead times": ", ".join(
                f"{duration(round(delay, 1), log.period)} from {source}"
                for source, delay in model.delays_.get(name, {}).items()
            ),
        }
        for name, role in model.roles_.items()
    ]
    unit = "seconds" if log.period and isinstance(predictor, Responses) else "steps"
    found: list[Block] = [TextTable(rows, printed=True)]
    found.append(
        TextTable(
            [{f"equations, in {unit}": line} for line in model.equations().splitlines()],
            printed=True,
        )
    )
    pictures = [_free_run(log, name, *run) for name, run in list(runs.items())[:MOST_PICTURES]]
    how = (
        f"The last quarter of the log is run free, {TRIAL_RUN} steps at a time, by a model that "
        "was fitted on the rest."
    )
    steps: list[Section] = []
    if isinstance(predictor, Responses):
        longest = duration(max(output.horizon for output in predictor.outputs.values()), log.period)
        how = (
            "Each quarter of the log is run free, on its logged inputs, by a model that was fitted "
            f"without it. A run lasts up to {longest}, and starts from the readings so far."
        )
        pairs = [(c, i) for c, output in predictor.outputs.items() for i in output.law.sources]
        band = "Bands are two standard errors, from the spread of those four models."
        drawn = [_step_response(log, predictor, *pair) for pair in pairs[:MOST_PICTURES]]
        steps.append(Section("Step responses", [band, *drawn]))
    return [Section("The model", found), Section("Held-out free runs", [how, *pictures]), *steps]


def _held_out(model: Model) -> dict[str, tuple[Any, Any, Any]]:
    """For each output: some samples, their readings, and a free run over them."""
    (log, predictor), names = model._parts, list(model.roles_)
    if not isinstance(predictor, Responses):
        rows = np.arange(cut := 3 * len(log) // 4, len(log))
        run = predictor.fit(log[:cut], np.random.default_rng(0)).free_run(
            restarted(log[cut:], TRIAL_RUN), 0
        )
        outputs = [c for c, role in enumerate(predictor.roles) if role == OUTPUT]
        return {names[c]: (rows, log.next_observations[cut:, c], run[:, c]) for c in outputs}
    (table, known, _), runs = samples(log), {}
    for column, output in predictor.outputs.items():
        i = predictor.actions + column
        rows, run = output.rows, output.runs * predictor.scale[i] + predictor.centre[i]
        sound = known[i, rows]
        runs[names[column]] = rows[sound], table[i, rows[sound]], run[sound]
    return runs


def line(axes: "Axes", x: Any, y: Any, colour: str, label: str = "", **look: Any) -> None:
    """A curve in the report's style."""
    look.setdefault("linewidth", 1.4)
    axes.plot(x, y, color=colour, label=label or None, **look)


def _free_run(log: Transitions, name: str, rows: Any, seen: Any, run: Any) -> Picture:
    size, unit = clock(rows[-1], log.period)
    figure, axes = figures.canvas(name, unit, "")
    line(axes, rows * size, seen, figures.GREY, "record", linewidth=2.4)
    line(axes, rows * size, run, figures.BLUE, "held-out free run", linewidth=1.0)
    figures.legend(axes)
    return Picture(f"free run of {name}", figure)


def _step_response(log: Transitions, model: Responses, column: int, source: int) -> Picture:
    output, names, signal = model.outputs[column], names_of(log), model.actions + column
    memory = np.clip(5 / -output.law.poles.real.max(), 10, len(log) / 5)
    n = int(1.2 * output.law["delay"].max() + memory)
    usual = (samples(log)[0].mean(axis=1) - model.centre) / model.scale
    runs = output.step_responses(usual, signal, source, n, -0.1 if usual[source] > 0 else 0.1)
    runs *= model.scale[signal] / model.scale[source]
    spread = 2 * np.sqrt(len(runs) - 2) * runs[1:].std(axis=0)
    size, unit = clock(n, log.period)
    figure, axes = figures.canvas(f"{names[signal]} after a unit step in {names[source]}", unit, "")
    times = np.arange(n + 1) * size
    axes.fill_between(
        times, runs[0] - spread, runs[0] + spread, color=figures.BLUE, alpha=0.2, linewidth=0
    )
    line(axes, times, runs[0], figures.BLUE)
    return Picture(f"step from {names[source]} to {names[signal]}", figure)
