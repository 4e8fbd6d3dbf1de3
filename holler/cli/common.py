"""The options and the last lines that commands have in common."""

from pathlib import Path
from typing import Any

import click

RESULTS = Path("results")


def out_option(text: str = "The folder of results.", default: str = "under results/") -> Any:
    """The option --out."""
    folder = click.Path(file_okay=False, path_type=Path)
    return click.option("--out", type=folder, metavar="DIR", help=f"{text}  [default: {default}]")


def whole_option(name: str, least: int, text: str, default: int | None = None) -> Any:
    """An option that takes a whole number."""
    kind = click.IntRange(least)
    return click.option(name, type=kind, default=default, show_default=True, metavar="N", help=text)


def show(tables: str, out: Path) -> None:
    """Print the tables, and where the report is."""
    click.echo(f"\n{tables}\n\n" * bool(tables) + f"Report: {out / 'report.html'}")
