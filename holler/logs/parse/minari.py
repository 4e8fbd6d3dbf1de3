"""Read a Minari data set as arrays, without making its environment."""

import errno
import json
import math
import os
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

Description = dict[str, Any]  # a space as Minari writes it; empty if it is not recorded


def is_minari(path: Path) -> bool:
    """Whether a path is a data set's folder, or looks like its id."""
    is_data = path.name == "data" and (path / "metadata.json").is_file()
    is_id = re.search(r"-v\d+$", path.name) and not path.exists()
    return bool(is_id or is_data or (path / "data" / "metadata.json").is_file())


def read_minari(source: Any) -> Nested:
    """Read a data set, or its path."""
    if isinstance(source, Path):
        dataset, (observed, chosen) = _open(_folder(source))
    else:
        describe = optional("minari.serialization", "minari").serialize_space
        dataset = source
        observed, chosen = (describe(getattr(source, name), to_string=False) for name in _SPACES)
    parts: dict[str, list[NDArray[Any]]] = {}
    with damage("Minari data set"):
        steps = int(dataset.total_steps)
        width = sum(math.prod(leaf.get("shape", ())) for _, leaf in _leaves(observed))
        check_size(steps, width)
        for episode in dataset.iterate_episodes():
            observations = _matrix(episode.observations, observed)
            check_size(steps, observations.shape[1])
            for name, array in {
                "observation": observations[:-1],
                "next_observation": observations[1:],
                "action": _matrix(episode.actions, chosen),
                "reward": episode.rewards,
                "terminated": episode.terminations,
                "truncated": episode.truncations,
                "episode": np.full(len(episode), episode.id),
            }.items():
                parts.setdefault(name, []).append(array)
        arrays = {name: np.concatenate(pieces) for name, pieces in parts.items()}
    has_amounts = any(leaf.get("type") == "Box" for _, leaf in _leaves(chosen))
    discrete = not has_amounts and all(a.dtype.kind != "f" for a in parts.get("action", ()))
    return Nested("Minari", arrays, discrete=discrete)


def _folder(path: Path) -> Path:
    for folder in (path / "data", path):
        if (folder / "metadata.json").is_file():
            return folder
    # The id of a data set that is already on this machine.
    folder = optional("minari.storage", "minari").get_dataset_path(path.as_posix()) / "data"
    if not folder.is_dir():
        raise FileNotFoundError(errno.ENOENT, "No such file or Minari data set", os.fspath(path))
    return folder


def _open(folder: Path) -> tuple[Any, list[Description]]:
    """Return a data set and its stored spaces, whose keys Minari 0.5 would sort."""
    minari = optional("minari", "minari")
    with damage("Minari data set"):
        metadata = json.loads((folder / "metadata.json").read_bytes())
        stored = [json.loads(metadata.get(name, "{}")) for name in _SPACES]
        if all(stored):
            return minari.MinariDataset(folder), stored
        # To learn a missing space Minari would make the env, and so run code that the file names.
        rebuild = minari.serialization.deserialize_space
        spaces: list[Any] = [rebuild(space) if space else Space() for space in stored]
        storage = optional("minari.dataset._storages", "minari").get_minari_storage
        dataset = minari.MinariDataset(storage(metadata["data_format"])(folder, *spaces))
    try:
        for episode in dataset.iterate_episodes(range(min(len(dataset), 1))):
            _matrix(episode.observations, stored[0]), _matrix(episode.actions, stored[1])
    except (AssertionError, TypeError):
        raise ValueError(
            "the data set does not record its spaces, and so the order of their parts; if you "
            "trust it, pass minari.MinariDataset(folder), which makes its environment"
        ) from None
    return dataset, stored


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
