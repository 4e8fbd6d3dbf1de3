"""holler model"""

from pathlib import Path
from typing import Any

import click

from holler.cli.common import RESULTS, out_option, show, write_page
from holler.cli.reading import read, reading_options, stem, title


@click.command()
@click.argument("paths", metavar="LOG...", nargs=-1, required=True)
@reading_options
@out_option("The folder for the model and its report.", "results/model-LOG")
def model(paths: tuple[str, ...], out: Path | None, **reading: Any) -> None:
    """Find a rig's dead times and equations, and test them."""
    log = read(paths, **reading)
    out = out or RESULTS / f"model-{stem(paths)}"

    from holler.model.model import Model
    from holler.report import figures
    from holler.report.model import as_read, sections

    fitted = Model(seed=0).fit(log)
    out.mkdir(parents=True, exist_ok=True)
    fitted.save(out / "model.holler")
    with figures.style():
        tables = write_page(out, "A model", title(paths), [*sections(fitted), as_read(log)])
    show(tables, out, Model=out / "model.holler")
