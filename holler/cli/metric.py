"""holler metric"""

import json
from pathlib import Path
from typing import Any

import click

from holler.cli.common import RESULTS, out_option
from holler.cli.reading import read, reading_options


@click.command()
@click.argument("path", metavar="LOG")
@reading_options
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
@out_option("The folder for the metric and its plot.", "results/metric-LOG")
def metric(path: str, as_json: bool, out: Path | None, **reading: Any) -> None:
    """Find which sensors in a log matter, and by how much.

    LOG is a CSV, TSV, NPZ or Parquet file with one row for each step, or a Minari data set.
    """
    log = read(path, err=as_json, **reading)

    from holler.metric.learner import Holler
    from holler.report.findings import Findings

    learned = Holler(seed=0).fit(log)
    findings = Findings.of(log, learned)
    if not as_json:
        click.echo(findings.text())
    out = out or RESULTS / f"metric-{Path(path).resolve().stem}"
    out.mkdir(parents=True, exist_ok=True)
    files = {"metric": out / "metric.holler", "plot": out / "metric.png"}
    learned.save(files["metric"])
    findings.plot(files["plot"], title=click.format_filename(path, shorten=True))
    if as_json:
        click.echo(json.dumps(vars(findings) | files, indent=2, default=str))
    else:
        click.echo(f"\nMetric: {files['metric']}\nPlot:   {files['plot']}")
