"""holler run"""

from pathlib import Path
from typing import Any

import click

from holler.cli.common import RESULTS
from holler.cli.trials import execute, trial_options


@click.command()
@click.argument("file", type=click.Path(path_type=Path), metavar="FILE.toml")
@trial_options
def run(file: Path, out: Path | None, trials: int | None, seed: int | None, **how: Any) -> None:
    """Run the experiment that a TOML file describes.

    Each trial is saved as it finishes, so running again does only what is missing.
    """
    from holler.experiments.runner import Experiment

    execute(Experiment.of(file, trials, seed), out or RESULTS / file.stem, **how)
