"""holler report"""

from pathlib import Path

import click

from holler.cli.common import show


@click.command()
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

    show(publish(load(folder), formats), folder)
