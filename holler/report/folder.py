"""Write a folder's report.html, figures and CSV files."""

import json
import re
from collections.abc import Sequence

from holler.data.results import Results
from holler.data.store import FIGURES, Store
from holler.report.page import Block, Picture, Section, TextTable, document, printed
from holler.report.spreadsheets import write_csv_files

FORMATS = ("svg", "pdf", "png")


def write(
    results: Results, subtitle: str, sections: Sequence[Section], formats: Sequence[str]
) -> str:
    """Write the files, and return the tables that belong in the terminal."""
    for kind in formats:
        if kind not in FORMATS:
            raise ValueError(f"figures can be saved as {', '.join(FORMATS)}, not as {kind!r}")
    store = Store(results.folder)
    write_csv_files(results, store)
    page = document(results.manifest.title, subtitle, sections)
    store.write("report.html", page.encode())

    blocks = [block for section in sections for block in section.blocks]
    (results.folder / FIGURES).mkdir(exist_ok=True)
    for name, picture in _file_names(blocks).items():
        for kind in FORMATS:
            path = f"{FIGURES}/{name}.{kind}"
            if kind in formats or (results.folder / path).exists():  # or it would show old results
                store.write(path, picture.svg if kind == "svg" else picture.render(kind))
    return printed(sections)


def _file_names(blocks: Sequence[Block]) -> dict[str, Picture]:
    named: dict[str, Picture] = {}
    for picture in (block for block in blocks if isinstance(block, Picture)):
        name = "-".join(re.findall("[a-z0-9]+", picture.name.lower()))[-80:].strip("-") or "figure"
        while name in named:
            name += f"-{len(named)}"
        named[name] = picture
    return named


def settings(results: Results) -> list[Block]:
    """What each agent was run with on each task."""
    rows, versions = [], set()
    for task in results.tasks:
        for agent in results.agents_on(task):
            trials = results.outcomes(task, agent)
            settings = {k: v for k, v in trials[0].settings.items() if v != {} and k != "holler"}
            text = json.dumps(settings, ensure_ascii=False)[1:-1].replace('"', "")
            rows.append({"task": task, "agent": agent, "settings of the first trial": text})
            versions |= {f"{k} {v}" for trial in trials for k, v in trial.versions.items()}
    return [TextTable(rows), f"Run with {', '.join(sorted(versions))}."] if rows else []
