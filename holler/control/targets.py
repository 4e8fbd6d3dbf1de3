"""What a user asks of a controller: dicts by column name, and targets that may change."""

from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any, NoReturn

import numpy as np

from holler._checks import number
from holler.control.plant import Plant
from holler.control.verdict import span
from holler.data.arrays import Floats
from holler.logs.names import matching


class Targets(MutableMapping[str, float]):
    """A controller's targets. Each new value is checked against what the log supports."""

    def __init__(self, plant: Plant, columns: list[str], refuse: Callable[[str], NoReturn]) -> None:
        self._plant, self._refuse = plant, refuse
        self._names = [columns[column] for column in plant.wishes.targets]
        signals = plant.aimed
        self._centre, self._scale = plant.model.centre[signals], plant.model.scale[signals]
        self.array = self._centre.copy()
        self._covered = np.outer([plant.covered(o) for o in range(len(signals))], [-1, 1])
        self._reach = np.array([plant.reach(o) for o in range(len(signals))])
        self._covered, self._reach = (
            self._centre[:, None] + self._scale[:, None] * ends
            for ends in (self._covered, self._reach)
        )
        self.ranges = np.clip(self._reach, self._covered[:, :1], self._covered[:, 1:])

    def scaled(self) -> Floats:
        return (self.array - self._centre) / self._scale

    def update(self, values: Any = (), /, **more: float) -> None:
        """Set several at once, or none of them."""
        array = self.array.copy()
        for o, value in by_place("targets", dict(values, **more), self._names, as_finite).items():
            name, array[o] = self._names[o], value
            if not self._covered[o, 0] <= value <= self._covered[o, 1]:
                logged = self._centre[o] + self._scale[o] * np.array([-1, 1])
                self._refuse(
                    f"{name} is {span(*logged)} in the log, which says too little of {value:g}"
                )
            if not self._reach[o, 0] <= value <= self._reach[o, 1]:
                reach = f"{span(*self._reach[o])}, not at {value:g}"
                self._refuse(f"within their bounds the actions can hold {name} from {reach}")
        if not self._plant.can_hold((array - self._centre) / self._scale):
            wanted = " and ".join(f"{k} at {v:g}" for k, v in zip(self._names, array, strict=True))
            self._refuse(f"within their bounds the actions cannot hold {wanted} at once")
        self.array = array

    def __setitem__(self, name: str, value: float) -> None:
        self.update({name: value})

    def __getitem__(self, name: str) -> float:
        for found in matching(str(name), self._names):
            return float(self.array[self._names.index(found)])
        raise KeyError(name)

    def __delitem__(self, name: str) -> NoReturn:
        raise TypeError("a controller is tuned for its targets: make a new one to drop any")

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return repr(dict(self))


def by_place(what: str, values: Any, names: Any, read: Any) -> dict[int, Any]:
    """A user's dict, by each name's place. Names match as in ``read_log``."""
    if not isinstance(values, Mapping | None):
        raise TypeError(f"{what} must be a dict by name, not {values!r}")
    found = {}
    for name, value in (values or {}).items():
        meant = [name] if name in names else matching(str(name), names)
        if len(meant) != 1:
            raise ValueError(f"{what} has {name!r}, which is not one of {', '.join(names)}")
        if (place := names.index(meant[0])) in found:
            raise ValueError(f"{what} has {meant[0]!r} twice")
        found[place] = read(value, f"{what}[{name!r}]")
    return found


def as_finite(value: Any, name: str) -> float:
    return number(value, name, -1e30, 1e30)


def as_rate(value: Any, name: str) -> float:
    return number(value, name, 1e-30, 1e30)


def as_range(value: Any, name: str) -> tuple[float, float]:
    if np.shape(value) != (2,):
        raise ValueError(f"{name} must be a pair (low, high), not {value!r}")
    low, high = (
        open_end if end is None else number(end, name, -np.inf, np.inf)
        for end, open_end in zip(value, (-np.inf, np.inf), strict=True)
    )
    if not low < high:
        raise ValueError(f"{name} must have its low below its high, not {value!r}")
    return low, high
