"""A folder's episodes and evaluations as CSV files, in which names stay text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from holler.data.results import KEYS, Results
from holler.data.store import Store


def _inert(text: str) -> str:
    """A spreadsheet would run a cell that starts so. In many locales a semicolon starts one too."""
    return re.sub(r'(^|;)(?=[\s"]*[-=+@])', r"\1'", text)


def write_csv_files(results: Results, store: Store) -> None:
    """Write episodes.csv, and evaluations.csv if anything was measured."""
    trials = [
        ((_inert(task), _inert(agent), n), trial) for (task, agent, n), trial in results.rows()
    ]
    lines = [_csv([[*KEYS, "episode", "steps", "return"]])]
    for key, trial in trials:  # only the key can need quoting, and there may be millions of rows
        start = _csv([key]).rstrip("\n")
        episodes = enumerate(zip(trial.lengths.tolist(), trial.returns.tolist(), strict=True))
        lines.append("".join([f"{start},{i},{steps},{total}\n" for i, (steps, total) in episodes]))
    store.write("episodes.csv", "".join(lines).encode())
    measured = [(key, row) for key, trial in trials for row in trial.evaluations]
    if columns := list(dict.fromkeys(name for _, row in measured for name in row)):
        rows = ((*key, *map(row.get, columns)) for key, row in measured)
        store.write("evaluations.csv", _csv([[*KEYS, *map(_inert, columns)], *rows]).encode())


def _csv(rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()
