"""holler reproduce"""

from pathlib import Path
from typing import Any

import click

from holler.cli.common import RESULTS
from holler.cli.trials import execute, trial_options


@click.command()
@click.argument("paper", required=False, metavar="[mountain-car|maze|baby-toy]")
@trial_options
def reproduce(
    paper: str | None, out: Path | None, trials: int | None, seed: int | None, **how: Any
) -> None:
    """Run the papers' experiments, and set their figures beside ours.

    Each trial is saved as it finishes, so running again does only what is missing.
    """
    from holler.experiments.names import known
    from holler.experiments.papers import PAPERS
    from holler.experiments.runner import Experiment

    paper = None if paper is None else known("experiment", paper, PAPERS)
    plan = Experiment.of_papers([paper] if paper else list(PAPERS), trials, seed)
    execute(plan, out or RESULTS / (paper or "papers"), **how)
