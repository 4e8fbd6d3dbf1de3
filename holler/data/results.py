"""Finished trials, as tables."""

from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from holler.data.archive import StrPath
from holler.data.store import Manifest, Outcome, Store

if TYPE_CHECKING:
    import pandas as pd

FINAL_EPISODES = 5
KEYS = ["task", "agent", "trial"]
_SUMMARY = ["seed", "steps", "episodes", "seconds", "final", "cumulative", "greedy"]


def has_reached(row: Mapping[str, float], until: float | str | None) -> bool:
    """Whether an evaluation meets the condition that ends a trial."""
    if until is None:
        return False
    if (name := until if isinstance(until, str) else "return") not in row:
        raise ValueError(f"evaluation.until needs {name!r}, which the function did not return")
    return row[name] > 0 if isinstance(until, str) else row[name] >= until


def _named(key: tuple[str, str, int]) -> dict[str, Any]:
    return dict(zip(KEYS, key, strict=True))


def _summarise(outcome: Outcome) -> dict[str, float]:
    returns, last = outcome.returns, outcome.evaluations[-1] if outcome.evaluations else {}
    return {
        "seed": outcome.seed,
        "steps": outcome.steps,
        "episodes": len(returns),
        "seconds": outcome.seconds,
        "final": returns[-FINAL_EPISODES:].mean() if len(returns) else np.nan,
        "cumulative": returns.sum() if len(returns) else np.nan,
        "greedy": last.get("return", np.nan),
    }


class Results:
    """The finished trials of an experiment, as `run` and `load` return them.

    Attributes
    ----------
    folder : pathlib.Path
        Where they are stored.
    tasks, agents : list of str
        Those with a finished trial, in the description's order.
    episodes, evaluations, trials : pandas.DataFrame
        One row for each episode, evaluation or trial.
    """

    def __init__(
        self, folder: Path, manifest: Manifest, cells: dict[tuple[str, str], dict[int, Outcome]]
    ) -> None:
        self.folder, self.manifest, self._cells = folder, manifest, cells
        self.tasks = list(dict.fromkeys(task for task, _ in cells))
        present = {agent for _, agent in cells}
        self.agents = list(dict.fromkeys(c.agent for c in manifest.cells if c.agent in present))

    @classmethod
    def of(cls, store: Store) -> "Results":
        """The finished trials of a folder's current description."""
        manifest = store.manifest()
        cells: dict[tuple[str, str], dict[int, Outcome]] = {}
        for cell, index in manifest.trials():
            if (outcome := store.load(cell.key, index)) is not None:
                cells.setdefault((cell.task, cell.agent), {})[index] = outcome
        return cls(store.folder, manifest, cells)

    def __len__(self) -> int:
        return sum(map(len, self._cells.values()))

    def __repr__(self) -> str:
        return f"<Results of {len(self)} trials in {self.folder}>"

    def only(self, tasks: Collection[str]) -> "Results":
        """The results on some of the tasks."""
        cells = {key: trials for key, trials in self._cells.items() if key[0] in tasks}
        return Results(self.folder, self.manifest, cells)

    def outcomes(self, task: str, agent: str) -> list[Outcome]:
        """An agent's finished trials on a task."""
        return list(self._cells.get((task, agent), {}).values())

    def agents_on(self, task: str) -> list[str]:
        """The agents with a finished trial on a task."""
        return [agent for agent in self.agents if (task, agent) in self._cells]

    def scores(self, task: str, agent: str, column: str = "final") -> NDArray[np.float64]:
        """A numeric column of `trials` for one task and agent, without its missing values."""
        values = np.array([_summarise(each)[column] for each in self.outcomes(task, agent)], float)
        return values[np.isfinite(values)]

    def rows(self) -> list[tuple[tuple[str, str, int], Outcome]]:
        """Every trial, after its task, agent and number."""
        return [
            ((*cell, n), trial)
            for cell, trials in self._cells.items()
            for n, trial in trials.items()
        ]

    @cached_property
    def episodes(self) -> "pd.DataFrame":
        """Columns task, agent, trial, episode, steps (its length) and return."""
        import pandas as pd

        rows = self.rows()
        counts, none = [len(outcome.returns) for _, outcome in rows], np.zeros(0, int)
        keys = {
            name: pd.Index([key[i] for key, _ in rows]).repeat(counts)
            for i, name in enumerate(KEYS)
        }
        columns = {
            "episode": np.concatenate([none, *map(np.arange, counts)]),
            "steps": np.concatenate([none, *(outcome.lengths for _, outcome in rows)]),
            "return": np.concatenate([np.zeros(0), *(outcome.returns for _, outcome in rows)]),
        }
        return pd.DataFrame(keys | columns)

    @cached_property
    def evaluations(self) -> "pd.DataFrame":
        """Columns task, agent, trial; steps, episodes and seconds so far; what was measured."""
        import pandas as pd

        rows = [_named(key) | row for key, outcome in self.rows() for row in outcome.evaluations]
        empty = [*KEYS, "steps", "episodes", "seconds", "return"]
        return pd.DataFrame(rows, columns=None if rows else empty)

    @cached_property
    def trials(self) -> "pd.DataFrame":
        """Each trial's seed, cost and scores, and dicts of its settings, versions and extras."""
        import pandas as pd

        rows = []
        for key, outcome in self.rows():
            extras = {k: v.item() if v.ndim == 0 else v for k, v in outcome.extras.items()}
            details = {"settings": outcome.settings, "versions": outcome.versions, "extras": extras}
            rows.append(_named(key) | _summarise(outcome) | details)
        return pd.DataFrame(rows, columns=[*KEYS, *_SUMMARY, "settings", "versions", "extras"])


def load(folder: StrPath) -> Results:
    """Read the finished trials in a folder of results, even while a run is adding to them.

    Parameters
    ----------
    folder : path
        What `run` or the command line was given as `out`.

    Examples
    --------
    >>> results = load("results/sweep")  # doctest: +SKIP
    >>> results.trials.groupby("agent")["final"].mean()  # doctest: +SKIP
    """
    return Results.of(Store(folder))
