"""The running of trials, which `holler run` and `holler reproduce` share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from holler.cli.common import out_option, show, whole_option

if TYPE_CHECKING:
    from holler.experiments.runner import Experiment


def trial_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that `execute` takes, and --out, --trials and --seed."""

    def only(kind: str) -> Any:
        text = f"Run only this {kind}; may be repeated."
        return click.option(f"--{kind}", f"{kind}s", multiple=True, metavar="NAME", help=text)

    options = [
        out_option(),
        whole_option("--trials", 1, "Trials of each agent on each task."),
        whole_option("--seed", 0, "The seed from which every trial's is derived."),
        only("task"),
        only("agent"),
        whole_option("--jobs", 1, "Worker processes.  [default: one for each core]"),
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


def execute(
    plan: "Experiment",
    out: Path,
    tasks: tuple[str, ...],
    agents: tuple[str, ...],
    jobs: int | None,
    scheduler: str | None,
) -> None:
    """Run what is missing of the chosen trials, and print the tables."""
    from holler.experiments import runner

    if jobs and scheduler:
        raise click.UsageError("--jobs counts local workers, so it cannot go with --scheduler")
    with _dask_client(scheduler) as client:
        try:
            _, tables, failure = runner.execute(plan, out, tasks, agents, jobs, client)
        except (KeyboardInterrupt, OSError):
            click.echo("Finished trials are kept, and the same command does the rest.", err=True)
            raise
    show(tables, out)
    if failure:
        raise click.ClickException(failure)
