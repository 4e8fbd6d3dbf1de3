"""Choose what goes into the report of a folder of results."""

from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path

from holler.data.archive import StrPath
from holler.data.results import Results, load
from holler.data.store import Store
from holler.experiments.papers import PAPERS
from holler.report import comparison, figures, training
from holler.report.folder import settings, write
from holler.report.formatting import count
from holler.report.page import Section


def write_report(folder: StrPath, formats: Sequence[str] = ("svg",)) -> Path:
    """Write report.html, episodes.csv and the figures again, from the trials that are finished.

    Parameters
    ----------
    folder : path
        A folder of results.
    formats : sequence of {"svg", "pdf", "png"}
        How to save each figure in the folder's ``figures/``.

    Returns
    -------
    pathlib.Path
        The page.

    Examples
    --------
    >>> write_report("results/sweep", formats=["pdf"])  # doctest: +SKIP
    """
    publish(load(folder), formats)
    return Path(folder) / "report.html"


@figures.style()
def publish(results: Results, formats: Sequence[str] = ("svg",)) -> str:
    """Write the files, and return the tables that belong in the terminal."""
    if training.PART in results.manifest.parts and len(results):
        ((_, trial),) = results.rows()
        sections = [*training.sections(trial), Section("Settings", settings(results), folded=True)]
        return write(results, f"One run, with seed {trial.seed}.", sections, formats)
    return write(results, _subtitle(results), list(_sections(results)), formats)


def _subtitle(results: Results) -> str:
    described = sum(cell.trials for cell in results.manifest.cells)
    sizes = f"{count(len(results.agents), 'agent')} on {count(len(results.tasks), 'task')}"
    rest = f" of the {described:,} described" if len(results) < described else ""
    return f"{sizes}: {count(len(results), 'finished trial')}{rest}."


def _sections(results: Results) -> Iterator[Section]:
    if causes := Store(results.folder).failures()[0]:
        yield Section("Failures", [*causes[:20], "The comparisons below lack these trials."])
    parts = results.manifest.parts
    # A stored name only ever selects among holler's own modules: loading results runs no code.
    papers = {name: results.only(tasks) for name, tasks in parts.items() if name in PAPERS}
    for name, part in papers.items():
        if len(part):
            yield from (own := import_module(PAPERS[name]).sections(part))
            yield from comparison.sections(part, own)
    if not papers:
        yield from comparison.sections(results)
    yield Section("Methods and settings", [comparison.METHODS, *settings(results)], folded=True)
