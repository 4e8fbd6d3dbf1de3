"""The options for reading a log, which every command that reads one shares."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from holler.data.transitions import Transitions

_NO_GUESS = (
    "Do not look for angles, blanks, codes, endings, episode, flags, gaps, next, order, padding, "
    "rates, resets, reward or time."
)


def reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that `read` takes."""

    def columns(name: str, text: str) -> Any:
        return click.option(name, multiple=True, metavar="COL", help=text)

    def either(names: str, text: str) -> Any:
        return click.option(names, default=None, help=text)

    options = [
        columns("--action", "What the controller set: a name, a list with commas, or a * pattern."),
        columns("--state", "The sensors.  [default: all other columns of numbers]"),
        columns("--episode", "What tells episodes apart.  [default: by its name]"),
        columns("--reward", "The reward.  [default: by its name]"),
        columns("--time", "The time, in which a gap ends an episode.  [default: by its name]"),
        columns("--next-state", "Each --state's next value.  [default: by its name]"),
        columns("--terminated", "The flag on a task's end.  [default: by its name]"),
        columns("--truncated", "The flag on a time-out.  [default: by its name]"),
        click.option("--period", type=float, metavar="SECONDS", help="Put the log on this clock."),
        click.option(
            "--time-format", metavar="FORM", help="The clock's unit or form: ms, %d/%m/%Y."
        ),
        either("--discrete/--continuous", "Whether the actions are labels."),
        either("--late-action/--no-late-action", "Whether a row holds the action that led to it."),
        click.option("--no-guess", multiple=True, metavar="WHAT", help=_NO_GUESS),
        click.option("--axes", metavar="A,B", help="The arrays' first axes, as in episodes,steps."),
        click.option("--sheet", metavar="NAME", help="The sheet of a workbook."),
        click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
        click.option("--skip-bad-rows", is_flag=True, help="Leave out rows with bad cells."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def read(
    paths: str | Path | Sequence[str | Path], *, err: bool = False, **options: Any
) -> "Transitions":
    """Read logs as one, and print how they were understood, on standard error if `err`."""
    from holler.logs import understand
    from holler.logs.infer.account import describe
    from holler.logs.request import Request

    paths = [paths] if isinstance(paths, str | Path) else paths
    try:
        steps, log = understand(paths if len(paths) > 1 else paths[0], Request(**options))
    except (ValueError, ImportError) as error:
        message = str(error).replace("skip_bad_rows=True", "--skip-bad-rows")
        raise click.ClickException(message.replace("set sheet to", "set --sheet to")) from error
    click.echo(f"Read {title(paths)}\n{describe(steps, log)}\n", err=err)
    return log


def title(paths: Sequence[str | Path], shorten: bool = False) -> str:
    """Name the first log, and count the others."""
    more = f" and {len(paths) - 1:,} more" * (len(paths) > 1)
    return click.format_filename(paths[0], shorten) + more


def stem(paths: Sequence[str | Path]) -> str:
    """What to call the folder of results: the first log's name, or its folder's for a pattern."""
    path = Path(paths[0]).resolve()
    return next(p.stem for p in (path, *path.parents) if not set("*?") & set(p.name))


def save_picture(log: "Transitions", path: Path) -> None:
    """Draw the log as it was read, in a folder that is made if need be."""
    from holler.data.archive import atomic
    from holler.report.timeline import png

    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic(path) as file:
        file.write(png(log))
