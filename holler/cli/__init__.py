"""The `holler` command. Each subcommand imports what it needs, so that --help is quick."""

import io
import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import holler
from holler.cli.reading import read, reading_options

if TYPE_CHECKING:
    from holler.experiments.runner import Plan

RESULTS = Path("results")

_out_option = click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="The folder of results.  [default: under results/]",
)


class _Commands(click.Group):
    """Turns what a user can put right into one sentence."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ValueError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            raise  # click ends quietly, as after `| head`
        except OSError as error:
            where = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            raise click.ClickException(where) from error
        except KeyboardInterrupt:
            click.echo("\nStopped.", err=True)
            ctx.exit(130)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(holler.__version__, prog_name="holler")
def main() -> None:
    """Reinforcement learning from very few samples, by learning what is similar."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that a legacy code page lacks is no error
        sys.stdout.reconfigure(errors="replace")


def _trial_options(command: Callable[..., None]) -> Callable[..., None]:
    def whole(name: str, least: int, text: str) -> Any:
        return click.option(name, type=click.IntRange(least), metavar="N", help=text)

    def only(kind: str) -> Any:
        text = f"Run only this {kind}; may be repeated."
        return click.option(f"--{kind}", f"{kind}s", multiple=True, metavar="NAME", help=text)

    options = [
        _out_option,
        whole("--trials", 1, "Trials of each agent on each task."),
        whole("--seed", 0, "The seed from which every trial's is derived."),
        only("task"),
        only("agent"),
        whole("--jobs", 1, "Worker processes.  [default: one for each core]"),
        click.option("--scheduler", metavar="ADDRESS", help="Run on Dask, at tcp://HOST:PORT."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@contextmanager
def _dask_client(scheduler: str | None) -> Iterator[Any]:
    if scheduler is None:
        yield None
        return
    try:
        from distributed import Client
        from distributed.comm import get_address_host_port
    except ImportError:
        raise ValueError("--scheduler needs Dask: pip install 'dask[distributed]'") from None
    try:
        get_address_host_port(scheduler, strict=False)  # Client hangs on a malformed address
        client = Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(f"no Dask scheduler answers at {scheduler}: {error}") from error
    with client:
        if not client.nthreads():
            click.echo(f"Waiting for workers to join {scheduler}", err=True)
        yield client


def _execute(
    plan: "Plan",
    out: Path,
    tasks: tuple[str, ...],
    agents: tuple[str, ...],
    jobs: int | None,
    scheduler: str | None,
) -> None:
    from holler.experiments.description import select
    from holler.experiments.runner import execute

    if jobs and scheduler:
        raise click.UsageError("--jobs counts local workers, so it cannot go with --scheduler")
    chosen = select(plan.cells, tasks, agents)
    with _dask_client(scheduler) as client:
        try:
            _, tables, failure = execute(plan, chosen, out, jobs, client)
        except (KeyboardInterrupt, OSError):
            click.echo("Finished trials are kept, and the same command does the rest.", err=True)
            raise
    _show(tables, out)
    if failure:
        raise click.ClickException(failure)


def _show(tables: str, out: Path) -> None:
    click.echo(f"\n{tables}\n\n" * bool(tables) + f"Report: {out / 'report.html'}")


@main.command()
@click.argument("env_id")
@click.option(
    "--steps",
    type=click.IntRange(0),
    default=3000,
    show_default=True,
    metavar="N",
    help="Steps to learn from.",
)
@click.option(
    "--agent",
    default="Agent",
    show_default=True,
    metavar="NAME",
    help="One of holler's agents, or module:Class.",
)
@click.option(
    "--seed",
    type=click.IntRange(0),
    default=0,
    show_default=True,
    metavar="N",
    help="The same seed gives the same agent.",
)
@_out_option
@click.option(
    "--log",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Learn from this log first; with --steps 0, from it alone.",
)
@reading_options
def train(
    env_id: str,
    steps: int,
    agent: str,
    seed: int,
    out: Path | None,
    log: Path | None,
    **reading: Any,
) -> None:
    """Train one agent, score it, save it and draw what it learned.

    ENV_ID is a Gymnasium id such as MountainCar-v0, or module:EnvId for one that a module in the
    current folder registers. The options from --action on say how to read the --log.
    """
    from holler.experiments.train import train

    if log is None and (given := [name for name, value in reading.items() if value]):
        raise click.UsageError(f"--{given[0]} says how to read a log, so it needs --log")
    out = out or RESULTS / re.sub(r"[^\w-]+", "-", env_id)
    logged = read(log, **reading) if log else None
    _show(train(env_id, agent, steps, seed, out, logged), out)


@main.command()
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

    from holler.cli.findings import Findings
    from holler.metric.learner import Holler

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


@main.command()
@click.argument("paper", required=False, metavar="[mountain-car|maze|baby-toy]")
@_trial_options
def reproduce(
    paper: str | None, out: Path | None, trials: int | None, seed: int | None, **how: Any
) -> None:
    """Run the papers' experiments, and set their figures beside ours.

    Each trial is saved as it finishes, so running again does only what is missing.
    """
    from holler.experiments.names import known
    from holler.experiments.papers import PAPERS
    from holler.experiments.runner import Plan

    paper = None if paper is None else known("experiment", paper, PAPERS)
    plan = Plan.of_papers([paper] if paper else list(PAPERS), trials, seed)
    _execute(plan, out or RESULTS / (paper or "papers"), **how)


@main.command()
@click.argument("file", type=click.Path(path_type=Path), metavar="FILE.toml")
@_trial_options
def run(file: Path, out: Path | None, trials: int | None, seed: int | None, **how: Any) -> None:
    """Run the experiment that a TOML file describes.

    Each trial is saved as it finishes, so running again does only what is missing.
    """
    from holler.experiments.runner import Plan

    _execute(Plan.of(file, trials, seed), out or RESULTS / file.stem, **how)


@main.command()
@click.argument("folder", type=click.Path(path_type=Path), metavar="DIR")
@click.option(
    "--format",
    "formats",
    type=click.Choice(["svg", "pdf", "png"], case_sensitive=False),
    multiple=True,
    default=["svg", "pdf"],
    help="How to save the figures; may be repeated.  [default: svg and pdf]",
)
def report(folder: Path, formats: tuple[str, ...]) -> None:
    """Write the report and figures of a folder of results again."""
    from holler.data.results import load
    from holler.experiments.report import publish

    _show(publish(load(folder), formats), folder)
