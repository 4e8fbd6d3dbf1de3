"""`holler metric`, and the options for reading a log that other commands share."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from holler.data.transitions import Transitions


def reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that `read` takes."""

    def columns(name: str, text: str) -> Any:
        return click.option(name, multiple=True, metavar="COL", help=text)

    options = [
        columns("--action", "What the controller set: a name, a list with commas, or a * pattern."),
        columns("--state", "The sensors.  [default: all other columns of numbers]"),
        columns("--episode", "What tells episodes apart.  [default: by its name]"),
        columns("--reward", "The reward.  [default: by its name]"),
        columns("--time", "The time, in which a gap ends an episode.  [default: by its name]"),
        click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
        click.option("--skip-bad-rows", is_flag=True, help="Leave out rows with bad cells."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def read(
    path: str | Path,
    *,
    decimal: str | None,
    skip_bad_rows: bool,
    err: bool = False,
    **columns: tuple[str, ...],
) -> "Transitions":
    """Read a log, and print how it was understood, on standard error if `err`."""
    from holler.data.logs import understand
    from holler.data.logs.roles import Request

    try:
        log, account = understand(path, Request(**columns), decimal, skip_bad_rows)
    except (ValueError, ImportError) as error:
        message = str(error).replace("skip_bad_rows=True", "--skip-bad-rows")
        raise click.ClickException(message) from error
    click.echo(f"Read {click.format_filename(path)}\n{account}\n", err=err)
    return log


@click.command()
@click.argument("path", metavar="LOG")
@reading_options
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="The folder for the metric and its plot.  [default: results/metric-LOG]",
)
def metric(path: str, as_json: bool, out: Path | None, **reading: Any) -> None:
    """Find which sensors in a log matter, and by how much.

    LOG is a CSV, TSV, NPZ or Parquet file with one row for each step, or a Minari data set.
    """
    log = read(path, err=as_json, **reading)

    from holler.metric.findings import Findings
    from holler.metric.learner import Holler

    learned = Holler(seed=0).fit(log)
    findings = Findings.of(log, learned)
    if not as_json:
        click.echo(findings.text())
    out = out or Path("results") / f"metric-{Path(path).resolve().stem}"
    out.mkdir(parents=True, exist_ok=True)
    files = {"metric": out / "metric.holler", "plot": out / "metric.png"}
    learned.save(files["metric"])
    findings.plot(files["plot"], title=click.format_filename(path, shorten=True))
    if as_json:
        click.echo(json.dumps(vars(findings) | files, indent=2, default=str))
    else:
        click.echo(f"\nMetric: {files['metric']}\nPlot:   {files['plot']}")
