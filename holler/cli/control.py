"""holler control"""

import re
from pathlib import Path
from typing import Any

import click

from holler.cli.common import RESULTS, out_option, show, write_page
from holler.cli.reading import read, reading_options, stem, title

_NUMBER = r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*"


def _values(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> Any:
    found = {}
    for text in texts:
        if not (match := re.fullmatch(f"(.+?)\\s*={_NUMBER}", text)) or match[1] in found:
            raise click.BadParameter(f"write each column once, as NAME=50, not {text!r}")
        found[match[1]] = float(match[2])
    return found


def _ranges(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> Any:
    found: dict[str, list[float | None]] = {}
    for text in texts:
        if match := re.fullmatch(f"(?:{_NUMBER}<=?)?\\s*([^<>]+?)\\s*<=?{_NUMBER}", text):
            low, name, high = match.groups()
        elif match := re.fullmatch(f"\\s*([^<>]+?)\\s*>=?{_NUMBER}", text):
            (name, low), high = match.groups(), None
        elif match := re.fullmatch(f"\\s*(.+?)\\s*={_NUMBER}:{_NUMBER}", text):
            name, low, high = match.groups()
        else:
            raise click.BadParameter(f'write "NAME<=60", "NAME>=5" or "5<=NAME<=60", not {text!r}')
        ends = found.setdefault(name, [None, None])
        for side, end in enumerate((low, high)):
            if end is not None and ends[side] is not None:
                raise click.BadParameter(f"{name} has two {('lower', 'upper')[side]} ends")
            ends[side] = ends[side] if end is None else float(end)
    return found


def _repeated(name: str, parse: Any, metavar: str, text: str, required: bool = False) -> Any:
    return click.option(
        name,
        f"{name[2:]}s",
        multiple=True,
        required=required,
        callback=parse,
        metavar=metavar,
        help=text,
    )


@click.command()
@click.argument("paths", metavar="LOG...", nargs=-1, required=True)
@_repeated("--target", _values, "COL=X", "A reading, and the value to hold it at.", required=True)
@_repeated("--limit", _ranges, '"COL<=X"', "A limit on a reading, with <= or >=.")
@_repeated("--bound", _ranges, '"X<=COL<=Y"', "An action's range.  [default: the log's]")
@_repeated("--rate", _values, "COL=X", "An action's largest move in one step.")
@click.option("--speed", type=click.FloatRange(0.1, 10), default=1.0, help="Below 1 is calmer.")
@reading_options
@out_option("The folder for the controller, its C files and its report.", "results/control-LOG")
def control(
    paths: tuple[str, ...],
    targets: Any,
    limits: Any,
    bounds: Any,
    rates: Any,
    speed: float,
    out: Path | None,
    **reading: Any,
) -> None:
    """Make a controller from a rig's log, with a verdict and C code."""
    log = read(paths, **reading)
    name = (out.resolve().name if out else stem(paths)).replace(".", "_")
    out = out or RESULTS / f"control-{stem(paths)}"

    from holler.control.controller import Controller
    from holler.export.source import objection
    from holler.report import figures
    from holler.report.control import sections
    from holler.report.model import as_read

    if " " in name or objection(Path(f"{name}.c")):
        name = "controller"
    controller = Controller(log, targets, bounds, limits, rates, speed=speed)
    out.mkdir(parents=True, exist_ok=True)
    controller.save(out / "controller.holler")
    source, header = controller.export(out / f"{name}.c")
    with figures.style():
        tables = write_page(
            out, "A controller", title(paths), [*sections(controller), as_read(log)]
        )
    show(tables, out, Controller=out / "controller.holler", C=f"{source}, {header}")
