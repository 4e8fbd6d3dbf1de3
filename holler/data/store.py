"""A folder of results.

    experiment.json        which trials the current description stands for
    trials/KEY-N.holler    one finished trial, named by the digest of its settings; never removed
    earlier/N/             what a former description left: its experiment.json and its report

Every file is replaced whole or not at all, so a run may be killed at any moment.
"""

import itertools
import json
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from holler.data import archive
from holler.data.versions import Format

FORMAT = 1  # of the manifest
TRIAL = Format()
MAX_TRIALS = 200_000
MANIFEST = "experiment.json"
AGENT = "agent.holler"
FAILURES = "failures.txt"
FIGURES = "figures"
OUTPUTS = ("report.html", "episodes.csv", "evaluations.csv", AGENT, FAILURES, FIGURES)
_BREAK = "\n\n----\n"  # before each traceback, which may have empty lines of its own


class Outcome(NamedTuple):
    """What a finished trial leaves behind."""

    seed: int
    steps: int
    seconds: float
    lengths: NDArray[np.int64]
    returns: NDArray[np.float64]
    evaluations: list[dict[str, float]]
    extras: dict[str, NDArray[Any]]
    settings: dict[str, Any]
    versions: dict[str, str]


@dataclass(frozen=True)
class Entry:
    """A cell as the manifest lists it."""

    task: str
    agent: str
    trials: int
    key: str


@dataclass(frozen=True)
class Manifest:
    """What a folder's results are results of."""

    title: str
    cells: list[Entry]
    parts: dict[str, list[str]] = field(default_factory=dict)  # a paper, or "train": its tasks

    def trials(self) -> Iterator[tuple[Entry, int]]:
        """Every trial that is described, finished or not."""
        return ((cell, index) for cell in self.cells for index in range(cell.trials))


def _unreadable(path: Path, found: object = None) -> ValueError:
    if isinstance(found, int) and found > FORMAT:
        return ValueError(
            f"{path} holds results in format {found}; this holler reads {FORMAT}, so upgrade it"
        )
    return ValueError(f"{path} is damaged, or was not written by holler's runner")


class Store:
    """Reads and writes one folder of results."""

    def __init__(self, folder: archive.StrPath) -> None:
        self.folder = Path(folder)
        self._known: dict[tuple[str, int], Outcome] = {}  # no file is read twice, or read back
        self._trials = self.folder / "trials"
        if not self._trials.exists() and self.folder.resolve().parent.name == "earlier":
            self._trials = self.folder.resolve().parent.parent / "trials"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs out, and refuse a folder where a user's own files would be replaced."""
        if not (self.folder / MANIFEST).exists():
            for name in OUTPUTS:
                if (self.folder / name).exists():
                    raise ValueError(
                        f"{self.folder / name} is not from a run of holler; choose another folder"
                    )
        self.folder.mkdir(parents=True, exist_ok=True)
        (lock := self.folder / ".lock").touch()
        # SQLite's lock works on every system, and goes with its process even after kill -9.
        with closing(sqlite3.connect(lock, timeout=0)) as connection:
            try:
                connection.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
            except sqlite3.Error as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise OSError(f"cannot lock {self.folder}: {error}") from None
                raise ValueError(
                    f"another run is writing to {self.folder}; wait, or choose another folder"
                ) from None
            yield

    def manifest(self) -> Manifest:
        """Read experiment.json, or raise a ValueError that says what is wrong with it."""
        path = self.folder / MANIFEST
        if not path.exists():
            raise ValueError(f"{self.folder} holds no results: it has no {MANIFEST}")
        found = None
        with suppress(ValueError, TypeError, KeyError, AttributeError, RecursionError):
            data = json.loads(path.read_bytes())
            found = data.pop("format")
            manifest = Manifest(**data | {"cells": [Entry(**cell) for cell in data["cells"]]})
            if found == FORMAT and _is_sound(manifest):
                return manifest
        raise _unreadable(path, found)

    def begin(self, manifest: Manifest) -> Path | None:
        """Switch to a description. If that hides finished trials, say where their report went."""
        shelf = None
        if (self.folder / MANIFEST).exists():
            kept = {(cell.key, index) for cell, index in manifest.trials()}
            former = ((cell.key, index) for cell, index in self.manifest().trials())
            hidden = any(trial not in kept and self._path(*trial).exists() for trial in former)
            if hidden or (self.folder / AGENT).exists():
                shelf = self._shelve()
        self._trials.mkdir(exist_ok=True)
        text = json.dumps({"format": FORMAT} | asdict(manifest), indent=1)
        self.write(MANIFEST, text.encode())
        return shelf

    def write(self, name: str, data: bytes) -> None:
        """Replace a file in the folder."""
        with archive.atomic(self.folder / name) as file:
            file.write(data)

    def save(self, key: str, index: int, outcome: Outcome) -> None:
        """Keep a finished trial."""
        header: dict[str, Any] = outcome._asdict()
        arrays = {name: header.pop(name) for name in ("lengths", "returns")}
        arrays |= {f"extras/{name}": value for name, value in header.pop("extras").items()}
        TRIAL.write(self._path(key, index), "Trial", header, arrays)
        self._known[key, index] = outcome

    def load(self, key: str, index: int) -> Outcome | None:
        """A finished trial, or None if it is missing; a ValueError if it cannot be read."""
        if (key, index) in self._known:
            return self._known[key, index]
        try:
            kind, header, arrays = saved = archive.read(path := self._path(key, index))
        except FileNotFoundError:
            return None
        TRIAL.upgrade(path, saved)
        episodes: Any = {
            name: arrays.pop(name) for name in ("lengths", "returns") if name in arrays
        }
        extras = {name.removeprefix("extras/"): value for name, value in arrays.items()}
        if (kind, {*header, *episodes, "extras"}) != ("Trial", {*Outcome._fields}):
            raise _unreadable(path)
        return self._known.setdefault((key, index), Outcome(extras=extras, **episodes, **header))

    def is_finished(self, key: str, index: int) -> bool:
        """Whether a trial is there and whole; a damaged one is simply run again."""
        try:
            return self.load(key, index) is not None
        except ValueError:
            return False

    def failures(self) -> tuple[list[str], list[str]]:
        """A line for each trial that failed, and the tracebacks."""
        if not (path := self.folder / FAILURES).exists():
            return [], []
        causes, *details = path.read_text("utf-8", "replace").split(_BREAK)
        return causes.splitlines(), details

    def save_failures(self, causes: list[str], details: list[str]) -> None:
        """Replace them, keeping each traceback once."""
        if not causes:
            (self.folder / FAILURES).unlink(missing_ok=True)
            return
        text = _BREAK.join(["\n".join(causes), *dict.fromkeys(filter(None, details))])
        self.write(FAILURES, text.encode(errors="replace"))

    def _path(self, key: str, index: int) -> Path:
        return self._trials / f"{key}-{index}.holler"

    def _shelve(self) -> Path:
        shelves = (self.folder / "earlier" / str(n) for n in itertools.count(1))
        shelf = next(path for path in shelves if not path.exists())
        shelf.mkdir(parents=True)
        for name in (*OUTPUTS, MANIFEST):  # the manifest last: it marks the rest as ours
            if (self.folder / name).exists():
                (self.folder / name).rename(shelf / name)
        return shelf


def _is_sound(manifest: Manifest) -> bool:
    cells = manifest.cells
    texts = [manifest.title, *(name for cell in cells for name in (cell.task, cell.agent))]
    return (
        all(isinstance(text, str) and text.encode() for text in texts)
        and all(re.fullmatch("[0-9a-f]{20}", cell.key) for cell in cells)
        and all(type(cell.trials) is int and cell.trials > 0 for cell in cells)
        and sum(cell.trials for cell in cells) <= MAX_TRIALS
        and all(isinstance(tasks, list) for tasks in manifest.parts.values())
    )
