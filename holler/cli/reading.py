"""The options for reading a log, which `holler metric` and `holler train` share."""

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
    from holler.logs import understand
    from holler.logs.infer.roles import Request

    try:
        log, account = understand(path, Request(**columns), decimal, skip_bad_rows)
    except (ValueError, ImportError) as error:
        message = str(error).replace("skip_bad_rows=True", "--skip-bad-rows")
        raise click.ClickException(message) from error
    click.echo(f"Read {click.format_filename(path)}\n{account}\n", err=err)
    return log
