"""Write a folder's report.html, figures and CSV files from its finished trials."""

import json
import re
from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path

from holler.data.archive import StrPath
from holler.data.results import Results, load
from holler.data.store import FIGURES, Store
from holler.experiments import comparison, figures, portrait
from holler.experiments.formatting import count
from holler.experiments.papers import PAPERS
from holler.experiments.spreadsheets import write_csv_files
from holler.report.page import Block, Picture, Section, Table, document
from holler.report.statistics import RESAMPLES

FORMATS = ("svg", "pdf", "png")
_METHODS = (
    f"Brackets and bands are 95% percentile bootstrap intervals from {RESAMPLES:,} resamples of "
    "the trials; with fewer than about ten trials they are too narrow. IQM is the mean without the "
    "lowest and highest quarter of trials. P(A beats B) is the chance that a trial of A scores "
    "better than a trial of B, with ties as halves. Welch's t-test is two-sided, and Holm's "
    "correction covers all pairs of agents on one task and score. Episodes spent on collecting "
    "data count like any others."
)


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
    for kind in formats:
        if kind not in FORMATS:
            raise ValueError(f"figures can be saved as {', '.join(FORMATS)}, not as {kind!r}")
    store = Store(results.folder)
    write_csv_files(results, store)
    sections = list(_sections(results))
    page = document(results.manifest.title, _subtitle(results), sections)
    store.write("report.html", page.encode())

    blocks = [block for section in sections for block in section.blocks]
    (results.folder / FIGURES).mkdir(exist_ok=True)
    for name, picture in _file_names(blocks).items():
        for kind in FORMATS:
            path = f"{FIGURES}/{name}.{kind}"
            if kind in formats or (results.folder / path).exists():  # or it would show old results
                store.write(path, picture.svg if kind == "svg" else picture.render(kind))
    return "\n\n".join(b.text() for b in blocks if isinstance(b, Table) and b.printed and b.rows)


def _file_names(blocks: Sequence[Block]) -> dict[str, Picture]:
    named: dict[str, Picture] = {}
    for picture in (block for block in blocks if isinstance(block, Picture)):
        name = "-".join(re.findall("[a-z0-9]+", picture.name.lower()))[-80:].strip("-") or "figure"
        while name in named:
            name += f"-{len(named)}"
        named[name] = picture
    return named


def _subtitle(results: Results) -> str:
    if "train" in results.manifest.parts and len(results):
        return f"One run, with seed {results.rows()[0][1].seed}."
    described = sum(cell.trials for cell in results.manifest.cells)
    sizes = f"{count(len(results.agents), 'agent')} on {count(len(results.tasks), 'task')}"
    rest = f" of the {described:,} described" if len(results) < described else ""
    return f"{sizes}: {count(len(results), 'finished trial')}{rest}."


def _sections(results: Results) -> Iterator[Section]:
    if causes := Store(results.folder).failures()[0]:
        yield Section("Failures", [*causes[:20], "The comparisons below lack these trials."])
    parts = results.manifest.parts
    if "train" in parts and len(results):
        yield from portrait.sections(results)
        yield Section("Settings", _settings(results), folded=True)
        return
    # A stored name only ever selects among holler's own modules: loading results runs no code.
    papers = {name: results.only(tasks) for name, tasks in parts.items() if name in PAPERS}
    for name, part in papers.items():
        if len(part):
            yield from import_module(PAPERS[name]).sections(part)
            yield from comparison.sections(part, printed=False)
    if not papers:
        yield from comparison.sections(results, printed=True)
    yield Section("Methods and settings", [_METHODS, *_settings(results)], folded=True)


def _settings(results: Results) -> list[Block]:
    rows, versions = [], set()
    for task in results.tasks:
        for agent in results.agents_on(task):
            trials = results.outcomes(task, agent)
            settings = {k: v for k, v in trials[0].settings.items() if v != {} and k != "holler"}
            text = json.dumps(settings, ensure_ascii=False)[1:-1].replace('"', "")
            rows.append({"task": task, "agent": agent, "settings of the first trial": text})
            versions |= {f"{k} {v}" for trial in trials for k, v in trial.versions.items()}
    return [Table(rows), f"Run with {', '.join(sorted(versions))}."] if rows else []
