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


def write_page(out: Path, title: str, subtitle: str, sections: Any) -> str:
    """Write report.html, and return the tables that belong in the terminal."""
    from holler.data.archive import atomic
    from holler.report.page import document, printed

    with atomic(out / "report.html") as file:
        file.write(document(title, subtitle, sections).encode(errors="replace"))
    return printed(sections)


def show(tables: str, out: Path, **files: object) -> None:
    """Print the tables, and where the report and any other files are."""
    places = [f"{name}: {path}" for name, path in (files | {"Report": out / "report.html"}).items()]
    click.echo(f"\n{tables}\n\n" * bool(tables) + "\n".join(places))
