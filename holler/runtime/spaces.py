"""Between Gymnasium's spaces and the flat doubles that C sees, checking all that comes in."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import Env, Space
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from numpy.typing import ArrayLike, NDArray

from holler.data.arrays import Floats
from holler.runtime import columns

Mask = NDArray[np.uint8]

LARGEST = 1e100  # sums of squares of such numbers stay finite
LARGEST_WHOLE = 2**53  # from here on, neighbouring integers are the same double
MAX_ACTIONS = 4096
FEW = 32  # numbers that Python checks sooner than NumPy starts to


def require_usable(values: Floats, what: str) -> Floats:
    """Refuse NaN, infinity and numbers too large to compute with."""
    if values.size <= FEW and math.hypot(*values.ravel().tolist()) <= LARGEST:
        return values
    if not -LARGEST <= values.min(initial=0) <= values.max(initial=0) <= LARGEST:
        place = np.argwhere(~(np.abs(values) <= LARGEST))[0]
        where = f" at index {', '.join(map(str, place))}" if values.size > 1 else ""
        raise ValueError(
            f"{what} is {values[tuple(place)]}{where}: NaN, infinity and numbers "
            f"beyond {LARGEST:g} cannot be learned from"
        )
    return values


def as_floats(value: Any, what: str) -> Floats:
    """Copy numbers from outside, if they are usable."""
    try:
        values = np.array(value, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"{what} must be numbers, not {value!r:.80}") from None
    return require_usable(values, what)


def as_reward(value: Any, what: str = "the reward") -> float:
    """Read one usable number."""
    if isinstance(value, int | float) and abs(value) <= LARGEST:
        return float(value)
    reward = as_floats(value, what)
    if reward.size != 1:
        raise ValueError(f"{what} must be one number, not {reward.size}")
    return reward.item()


def as_flag(value: Any, what: str) -> bool:
    """Read a truth value, but not a word, an info dict or NaN, which would all pass for one."""
    if type(value) is bool:
        return value
    if isinstance(value, str | Mapping) or value != value:
        raise ValueError(f"{what} must be True or False, not {value!r:.80}")
    return bool(value)


def size_of(space: Space[Any]) -> int:
    """How many numbers an observation has."""
    return sum(math.prod(leaf.shape or ()) for _, leaf in _leaves(space, ()))


class Observations:
    """Flattens the observations of a space. A Discrete one becomes one number.

    If ``exact``, it refuses integers that flattening would round, and so merge with others.
    ``names`` and ``periods`` are what the space, an env or a log has said of the columns.
    """

    def __init__(self, space: Space[Any], exact: bool = False) -> None:
        self.space, self.size = space, size_of(space)
        if not self.size:
            raise ValueError(f"the observation space {space} holds no numbers")
        self._leaves = list(_leaves(space, ()))
        lows, highs = zip(*(_bounds(leaf) for _, leaf in self._leaves), strict=True)
        self.low: Floats = np.concatenate(lows, axis=None, dtype=np.float64)
        self.high: Floats = np.concatenate(highs, axis=None, dtype=np.float64)
        self._may_round = exact and np.abs([self.low, self.high]).max() >= LARGEST_WHOLE
        self._is_plain = isinstance(space, Box) and not self._may_round
        self.categorical = np.repeat(
            [not isinstance(leaf, Box) for _, leaf in self._leaves], [low.size for low in lows]
        )
        self.labelled = self.categorical | exact  # a column whose values are not measurements
        self.names, self.periods = self._keys(), np.zeros(self.size)

    def flatten_batch(self, obs: Any, what: str = "the observation") -> tuple[Floats, bool]:
        """Give rows of flat observations, and whether ``obs`` was a batch."""
        if self.names and len(names := columns.labels(obs) or ()) == self.size:
            values = as_floats(obs, what)[..., columns.order(self.names, names, what)]
            if self._may_round:
                _require_exact(values, what)
            return np.ascontiguousarray(values.reshape(-1, self.size)), values.ndim == 2
        if isinstance(self.space, Dict | Tuple) and self._is_listing(obs):
            return np.array([self.flatten(one, what) for one in obs]).reshape(-1, self.size), True
        parts = []
        batches: set[int | None] = set()
        for path, leaf in self._leaves:
            values, shape = as_floats(self._part(obs, path, what), what), leaf.shape or ()
            if self._may_round and np.issubdtype(leaf.dtype, np.integer):
                _require_exact(values, what)
            if values.shape == shape or (values.shape, shape) == ((), (1,)):
                batches.add(None)
                parts.append(values.reshape(1, -1))
            elif values.ndim and values.shape[1:] == shape:
                batches.add(len(values))
                parts.append(values.reshape(len(values), int(np.prod(shape))))
            else:
                raise ValueError(f"{what} has shape {values.shape}, but its space has {shape}")
        if len(batches) > 1:
            raise ValueError(f"the parts of {what} are batches of different lengths")
        return parts[0] if len(parts) == 1 else np.hstack(parts), batches != {None}

    def flatten(self, obs: Any, what: str = "the observation") -> Floats:
        """Give one flat observation."""
        if self._is_plain and type(obs) is np.ndarray and obs.shape == self.space.shape:
            return as_floats(obs, what).ravel()  # the usual case, at a third of the cost
        rows, batched = self.flatten_batch(obs, what)
        if batched:
            raise ValueError(f"{what} must be a single one of {self.space}, not a batch")
        return rows[0]

    def unflatten(self, flat: Floats) -> Any:
        """Give an observation as the environment would."""
        ends = np.cumsum([np.prod(leaf.shape or (), dtype=int) for _, leaf in self._leaves])
        return _assemble(self.space, iter(np.split(flat, ends[:-1])))

    def _keys(self) -> columns.Names:
        """A Dict's columns, as ``read_log`` names them."""
        if not any(isinstance(key, str) for path, _ in self._leaves for key in path):
            return None
        names = []
        for path, leaf in self._leaves:
            name, size = ".".join(map(str, path)), size_of(leaf)
            names += [name] if size == 1 else [f"{name}[{i}]" for i in range(size)]
        return columns.usable(names, self.size)

    def _is_listing(self, obs: Any) -> bool:
        """Whether a list holds whole observations, and not the parts of one."""
        if not isinstance(obs, list | np.ndarray):
            return False
        try:
            self.flatten(tuple(obs))
        except ValueError:
            return not any(map(np.isscalar, obs))
        return False

    def _part(self, obs: Any, path: tuple[Any, ...], what: str) -> Any:
        space: Any = self.space
        try:
            for key in path:
                if isinstance(space, Tuple) and len(obs) != len(space):
                    raise ValueError(f"{what} has {len(obs)} parts, but {space} has {len(space)}")
                obs, space = obs[key], space[key]
        except (LookupError, TypeError):
            raise ValueError(f"{what} lacks the part {list(path)} of {self.space}") from None
        return obs


class Actions:
    """Flattens the actions of a space. A Discrete one becomes its index, counted from 0.

    ``listed`` has the flat actions that a mask speaks of: the labels of a Discrete space, the
    ``grid`` over a small, bounded Box, or none.
    """

    def __init__(self, space: Space[Any]) -> None:
        if not isinstance(space, Discrete | MultiDiscrete | Box):
            raise TypeError(f"actions must be Discrete, MultiDiscrete or Box, not {space}")
        self.space = space
        self.discrete = isinstance(space, Discrete)
        self.start = int(space.start) if isinstance(space, Discrete) else 0
        self.count = int(space.n) if isinstance(space, Discrete) else 0
        self.low, self.high = (np.ravel(bound).astype(float) for bound in _bounds(space))
        self.size = len(self.low)
        if self.count > MAX_ACTIONS:
            raise ValueError(f"{space} is past the limit of {MAX_ACTIONS} actions")
        self.labelled = self.categorical = np.full(self.size, not isinstance(space, Box))
        self.names: columns.Names = None
        self.grid: Floats | None = None
        if isinstance(space, Box) and self.size <= 2 and np.abs([self.low, self.high]).max() < 1e30:
            levels = np.linspace(self.low, self.high, 5 if self.size == 1 else 3)
            as_sent = np.array(list(itertools.product(*levels.T))).astype(space.dtype)
            self.grid = np.unique(as_sent, axis=0).astype(float)
        labels = np.arange(float(self.count)).reshape(-1, 1)[:, [0] * self.size]
        self.listed = labels if self.grid is None else self.grid
        self.choices = len(self.listed)

    def flatten_batch(self, actions: ArrayLike, what: str) -> Floats:
        """Give one flat row for each of the actions, if all are in the space."""
        rows = as_floats(actions, what)
        if rows.size != len(rows) * self.size:
            raise ValueError(f"{what} has shape {rows.shape[1:]}, but the space is {self.space}")
        rows = rows.reshape(len(rows), self.size)
        wrong = (rows < self.low) | (rows > self.high) | (rows != np.round(rows))
        if self.categorical.all() and wrong.any():
            raise ValueError(f"{what} {rows[wrong][0]:g} is not in {self.space}")
        return rows - self.start

    def flatten(self, action: Any) -> Floats:
        """Give one flat action."""
        if isinstance(action, int | np.integer) and 0 <= int(action) - self.start < self.count:
            return np.array([int(action) - self.start], float)  # the usual case, ten times as fast
        flat = self.flatten_batch([action], "the action")[0]
        return flat[columns.order(self.names, columns.labels(action), "the action")]

    def masks(self, action_mask: ArrayLike | None, rows: int) -> Mask:
        """Give one row of allowed choices for each observation.

        Over a Box, a mask that is given holds 2 for 1, since it also keeps an agent to the grid.
        """
        if action_mask is None:
            return np.ones((rows, max(self.choices, 1)), np.uint8)
        if not self.choices:
            raise ValueError(
                "an action_mask speaks of Discrete actions, or of the grid over a bounded Box of "
                f"one or two, so it cannot be obeyed in {self.space}"
            )
        mask, n = as_floats(action_mask, "action_mask"), self.choices
        if mask.shape not in ((n,), (rows, n)) or ((mask != 0) & (mask != 1)).any():
            raise ValueError(f"action_mask must hold 0 or 1 for each of the {n} actions")
        if not mask.any(axis=-1).all():
            raise ValueError("action_mask allows no action")
        masks = np.empty((rows, n), np.uint8)
        masks[:] = mask if self.discrete else 2 * mask
        return masks

    def unflatten(self, flat: Floats | Sequence[float]) -> Any:
        """Give an action as the environment takes it."""
        if self.discrete:
            return int(flat[0]) + self.start
        return np.array(flat, self.space.dtype).reshape(self.space.shape)

    def unflatten_batch(self, rows: Floats) -> NDArray[Any]:
        """Give actions as a vector environment takes them."""
        shaped = (rows + self.start).reshape(len(rows), *(self.space.shape or ()))
        return shaped.astype(self.space.dtype)


def describe(space: Space[Any]) -> dict[str, Any]:
    """Write a space as plain data, for a saved file."""
    if isinstance(space, Dict):
        return {"kind": "Dict", "parts": [[key, describe(part)] for key, part in space.items()]}
    if isinstance(space, Tuple):
        return {"kind": "Tuple", "parts": [describe(part) for part in space]}
    kind = next(
        cls for cls in (Box, Discrete, MultiDiscrete, MultiBinary) if isinstance(space, cls)
    )
    low, high = _bounds(space)
    dtype = np.dtype(space.dtype).name
    return {"kind": kind.__name__, "dtype": dtype, "low": low.tolist(), "high": high.tolist()}


def rebuild(description: dict[str, Any]) -> Space[Any]:
    """Undo ``describe``."""
    kind = description["kind"]
    if kind == "Dict":
        # JSON has turned any key that was a tuple into a list.
        parts: list[Any] = [
            (tuple(key) if isinstance(key, list) else key, rebuild(part))
            for key, part in description["parts"]
        ]
        return Dict(parts)
    if kind == "Tuple":
        return Tuple(rebuild(part) for part in description["parts"])
    dtype = np.dtype(description["dtype"]).type
    low, high = (np.array(description[end], dtype) for end in ("low", "high"))
    if kind == "Discrete":
        typed = {} if dtype is np.int64 else {"dtype": dtype}  # older Gymnasiums have no other
        return Discrete(int(high) - int(low) + 1, start=int(low), **typed)
    if kind == "MultiDiscrete":
        return MultiDiscrete(high - low + 1, dtype, start=low)
    if kind == "MultiBinary":
        return MultiBinary(len(low) if low.ndim == 1 else low.shape)
    return Box(low, high, dtype=dtype)


def count_values(space: Any) -> float:
    """How many different observations a space has. A Box, which holds measurements, has no end."""
    if isinstance(space, Dict | Tuple):
        return math.prod(count_values(leaf) for _, leaf in _leaves(space, ()))
    if not isinstance(space, Discrete | MultiDiscrete | MultiBinary):
        return math.inf
    if size_of(space) > 64:  # past counting, and its bounds might not fit in memory
        return math.inf
    low, high = _bounds(space)
    return math.prod((high.astype(float) - low + 1).ravel().tolist())


def require_fit(env: Env[Any, Any], observations: Space[Any], actions: Space[Any]) -> bool:
    """Refuse an environment that does not suit an agent's spaces, and say whether they differ.

    They may if they are as a log gives them: they take any reading, and only moves of the env's.
    """
    seen, done = env.observation_space, env.action_space
    unlike = [
        f"the agent's {what} space is {ours}, but the env's is {theirs}"
        for what, ours, theirs in [("observation", observations, seen), ("action", actions, done)]
        if ours is not theirs and not _alike(ours, theirs)
    ]
    if unlike and not (_takes_any(observations, seen) and _is_within(actions, done)):
        raise ValueError(unlike[-1] if _takes_any(observations, seen) else unlike[0])
    return bool(unlike)


def _takes_any(ours: Space[Any], theirs: Space[Any]) -> bool:
    boxes = isinstance(ours, Box) and isinstance(theirs, Box)
    return boxes and ours.shape == theirs.shape and not np.isfinite(_bounds(ours)).any()


def _is_within(ours: Space[Any], theirs: Space[Any]) -> bool:
    """Whether each of our actions is one of theirs. Labels may stand for whole amounts."""
    if _alike(ours, theirs):
        return True
    kinds = (Box, MultiDiscrete) if isinstance(ours, MultiDiscrete) else (Box,)
    if isinstance(ours, Discrete) or not isinstance(theirs, kinds) or ours.shape != theirs.shape:
        return False
    (low, high), (least, most) = _bounds(ours), _bounds(theirs)
    return bool((least <= low).all() and (high <= most).all())


def names_with(
    env: Env[Any, Any], observations: Observations, actions: Actions
) -> tuple[columns.Names, columns.Names]:
    """The names to keep in an env. One whose metadata contradict ours is refused."""

    def kept(part: str, ours: Observations | Actions, unnamed: type) -> columns.Names:
        key, space = f"{part}_names", getattr(env, f"{part}_space")
        listed = env.metadata.get(key)
        # Metadata pass through a wrapper that changes the columns, but no longer describe them.
        if isinstance(space, unnamed) or (
            listed is env.unwrapped.metadata.get(key)
            and (listed is None or space != getattr(env.unwrapped, f"{part}_space", None))
        ):
            return ours.names
        return columns.same_order(
            ours.names, columns.usable(listed, ours.size), f"the env's {part}"
        )

    # A Dict has its keys, and the names of Discrete actions are those of the choices.
    return kept("observation", observations, Dict), kept("action", actions, Discrete)


def _require_exact(values: Floats, what: str) -> None:
    if np.abs(values).max(initial=0) >= LARGEST_WHOLE:
        raise ValueError(
            f"{what} holds an integer past the limit of 2**53, where states can no longer be told "
            "apart: split it into several smaller numbers"
        )


def _alike(ours: Space[Any], theirs: Space[Any]) -> bool:
    """Whether two spaces have the same parts and bounds, whatever their number types."""
    layouts = [
        [(path, leaf.shape, isinstance(leaf, Box)) for path, leaf in _leaves(space, ())]
        for space in (ours, theirs)
    ]
    one, other = Observations(ours), Observations(theirs)
    return layouts[0] == layouts[1] and np.allclose(
        [one.low, one.high], [other.low, other.high], rtol=1e-6, atol=0
    )


def _leaves(space: Space[Any], path: tuple[Any, ...]) -> Iterator[tuple[Any, Space[Any]]]:
    if isinstance(space, Dict | Tuple):
        for key in space.spaces if isinstance(space, Dict) else range(len(space)):
            yield from _leaves(space[key], (*path, key))  # type: ignore[index]
    else:
        yield path, space


def _bounds(space: Space[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    if isinstance(space, Box):
        return space.low, space.high
    if isinstance(space, Discrete):
        return np.array(int(space.start)), np.array(int(space.start) + int(space.n) - 1)
    if isinstance(space, MultiDiscrete):
        return space.start, space.start + (space.nvec - 1)
    if isinstance(space, MultiBinary):
        return np.zeros(space.shape, int), np.ones(space.shape, int)
    raise TypeError(
        f"observations must be Box, Discrete, MultiDiscrete or MultiBinary, "
        f"or a Dict or Tuple of those, not {space}"
    )


def _assemble(space: Space[Any], parts: Iterator[Floats]) -> Any:
    if isinstance(space, Dict):
        return {key: _assemble(part, parts) for key, part in space.items()}
    if isinstance(space, Tuple):
        return tuple(_assemble(part, parts) for part in space)
    return next(parts).reshape(space.shape or ()).astype(space.dtype)[()]
