"""Read a Minari data set as arrays, without making its environment."""

import errno
import json
import math
import re
from collections.abc import Iterator, Mapping
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import Space
from numpy.typing import NDArray

from holler.logs.parse.libraries import damage, optional
from holler.logs.table import Nested, check_size

_SPACES = ("observation_space", "action_space")
_COLUMNS = "observation next_observation action reward terminated truncated episode"
_NO_SPACES = (
    "Minari data set: it does not record its spaces, and so the order of their parts; if you "
    "trust it, pass minari.MinariDataset(folder), which makes its environment"
)

Description = dict[str, Any]  # a space as Minari writes it; empty if it is not recorded


def is_minari(path: Path) -> bool:
    """Whether a path is a data set's folder, or looks like its id."""
    is_id = re.search(r"-v\d+$", path.name) and not path.exists()
    return bool(is_id or _metadata(path).is_file())


def read_minari(source: Any) -> Nested:
    """Read a data set, or its path."""
    if isinstance(source, Path):
        dataset, (observed, chosen) = _open(source)
    else:
        describe = optional("minari.serialization", "minari").serialize_space
        dataset = source
        observed, chosen = (describe(getattr(source, name), to_string=False) for name in _SPACES)
    runs = []
    with damage("Minari data set" if observed and chosen else _NO_SPACES):
        width = sum(math.prod(leaf.get("shape", ())) for _, leaf in _leaves(observed))
        check_size(steps := int(dataset.total_steps), width)
        for run in dataset.iterate_episodes():
            states, actions = _matrix(run.observations, observed), _matrix(run.actions, chosen)
            check_size(steps, states.shape[1])
            ends = run.terminations, run.truncations, np.full(len(run), run.id)
            runs.append((states[:-1], states[1:], actions, run.rewards, *ends))
        columns = zip(_COLUMNS.split(), *runs, strict=True)
        arrays = {name: np.concatenate(pieces) for name, *pieces in columns if pieces}
    has_amounts = any(leaf.get("type") == "Box" for _, leaf in _leaves(chosen))
    discrete = not has_amounts and all(actions.dtype.kind != "f" for _, _, actions, *_ in runs)
    return Nested("Minari", arrays, discrete=discrete)


def _metadata(path: Path) -> Path:
    is_inner = path.name == "data" and not (path / "data").is_dir()
    return (path if is_inner else path / "data") / "metadata.json"


def _open(path: Path) -> tuple[Any, list[Description]]:
    """Return a data set and its stored spaces, whose keys Minari 0.5 would sort."""
    minari = optional("minari", "minari")
    if not (file := _metadata(path)).is_file():  # the id of a data set on this machine
        file = _metadata(minari.storage.get_dataset_path(path.as_posix()))
    if not file.is_file():
        raise FileNotFoundError(errno.ENOENT, "No such file or Minari data set", str(path))
    with damage("Minari data set"):
        metadata = json.loads(file.read_bytes())
        stored = [json.loads(metadata.get(name, "{}")) for name in _SPACES]
        if all(stored):
            return minari.MinariDataset(file.parent), stored
        # To learn a missing space Minari would make the env, and so run code that the file names.
        rebuild = minari.serialization.deserialize_space
        spaces: list[Any] = [rebuild(space) if space else Space() for space in stored]
        storage = optional("minari.dataset._storages", "minari").get_minari_storage
        return minari.MinariDataset(storage(metadata["data_format"])(file.parent, *spaces)), stored


def _leaves(space: Description, path: tuple[Any, ...] = ()) -> Iterator[tuple[Any, Description]]:
    """Walk Dict and Tuple spaces in their own order, as agents do. HDF5 sorts the keys."""
    if (parts := space.get("subspaces")) is None:
        yield path, space
        return
    for key in parts if isinstance(parts, Mapping) else range(len(parts)):
        yield from _leaves(parts[key], (*path, key))


def _matrix(values: Any, space: Description) -> NDArray[Any]:
    leaves = [np.asarray(reduce(getitem, path, values)) for path, _ in _leaves(space)]
    if any(leaf.dtype.kind == "O" for leaf in leaves):
        raise TypeError("its steps hold neither numbers nor words")
    return np.hstack([leaf.reshape(len(leaf), -1) for leaf in leaves])
