"""holler metric"""

import json
from pathlib import Path
from typing import Any

import click

from holler.cli.common import RESULTS, out_option
from holler.cli.reading import read, reading_options, save_picture, stem, title


@click.command()
@click.argument("paths", metavar="LOG...", nargs=-1, required=True)
@reading_options
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
@out_option("The folder for the metric and its plots.", "results/metric-LOG")
def metric(paths: tuple[str, ...], as_json: bool, out: Path | None, **reading: Any) -> None:
    """Find which sensors in a log matter, and by how much.

    LOG is a file of text, JSON, Excel, MATLAB, HDF5, NPZ or Parquet, a folder of them, a pattern,
    or a Minari data set.
    """
    log = read(paths, err=as_json, **reading)
    out = out or RESULTS / f"metric-{stem(paths)}"
    files = {"metric": out / "metric.holler", "plot": out / "metric.png", "log": out / "log.png"}

    from holler.metric.learner import Holler
    from holler.report.findings import Findings

    learned = Holler(seed=0).fit(log)
    findings = Findings.of(log, learned)
    if not as_json:
        click.echo(findings.text())
    save_picture(log, files["log"])
    learned.save(files["metric"])
    findings.plot(files["plot"], title=title(paths, shorten=True))
    if as_json:
        click.echo(json.dumps(vars(findings) | files, indent=2, default=str))
    else:
        click.echo(f"\nMetric: {files['metric']}\nPlot:   {files['plot']}\nLog:    {files['log']}")
