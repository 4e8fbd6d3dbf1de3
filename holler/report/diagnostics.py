"""Look into a trained agent: which sensors it uses, what it values, and what it does."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from numpy.typing import NDArray

import holler
from holler.data.transitions import Transitions
from holler.report.animation import Recording
from holler.report.board import Board
from holler.runtime.base import BaseAgent
from holler.runtime.episodes import PredictAdapter
from holler.runtime.spaces import Observations, size_of

MAX_SENSORS = 256
RESOLUTION = 56  # cells along each side of the maps

Array = NDArray[Any]

# Labels for the report, for classes that have no metadata["observation_names"] or ["action_names"].
_CAR, _PUSHES = ["position", "velocity"], ["push left", "coast", "push right"]
_LABELS = {
    "MountainCar": (_CAR, _PUSHES),
    "MountainCar2D": (_CAR, _PUSHES),
    "MountainCar4D": (
        ["x", "x velocity", "y", "y velocity"],
        ["coast", "west", "east", "south", "north"],
    ),
    "Continuous_MountainCar": (_CAR, ["force"]),
    "CartPole": (
        ["cart position", "cart velocity", "pole angle", "pole angular velocity"],
        ["push left", "push right"],
    ),
    "Acrobot": (
        ["cos θ1", "sin θ1", "cos θ2", "sin θ2", "θ1 velocity", "θ2 velocity"],
        ["torque −1", "no torque", "torque +1"],
    ),
    "Maze": (["row", "column"], ["up", "down", "left", "right"]),
    "FrozenLake": (["cell"], ["left", "down", "right", "up"]),
    "CliffWalking": (["cell"], ["up", "right", "down", "left"]),
    "Taxi": (["state"], ["south", "north", "east", "west", "pick up", "drop off"]),
    "PuddleWorld": (["x", "y"], ["left", "right", "down", "up"]),
    "Pendulum": (["cos θ", "sin θ", "angular velocity"], ["torque"]),
}


def can_diagnose(env: Any) -> bool:
    """Whether an environment has few enough sensors to draw."""
    return Observations(env.observation_space).size <= MAX_SENSORS


def diagnose(
    agent: Any,
    env: Any,
    recording: Recording,
    log: Transitions | None,
    elsewhere: Callable[[], Transitions | None],
) -> dict[str, Any]:
    """The arrays that a report of training draws from. It takes no step in `env`.

    The maps span the observations of the recorded episodes, and those of the agent's experience
    or, if it keeps none, those from `elsewhere`.
    """
    space = Observations(env.observation_space)
    sensors, actions = _labels(env, space.size)
    # The agent's names come first: it may have put the log's columns in another order.
    names = agent._observations.names if isinstance(agent, BaseAgent) else None
    sensors = list(names or (log and log.names) or sensors)
    paths = [np.array([space.flatten(obs) for obs in each]) for each in recording.episodes if each]
    path = paths[0] if paths else np.zeros((0, space.size))
    discrete = isinstance(env.action_space, Discrete)
    first = env.action_space.start if discrete else 0
    found: dict[str, Any] = {"sensors": sensors, "actions": actions, "discrete": discrete}
    if steps := len(recording.actions):
        found["episode_observations"], found["episode_rewards"] = path, recording.paid(0)
        found["episode_actions"] = np.reshape(recording.actions, (steps, -1)) - first
    if not (hasattr(agent, "q_values") and can_diagnose(env)):
        return found
    with suppress(ValueError):  # an agent with a model may refuse states that do not exist
        if board := Board.of(env):
            return found | board.inspect(agent, path, numbered=space.size == 1)
        if space.size > 1:
            experience = getattr(agent, "experience", None)
            if not isinstance(experience, Transitions):
                experience = elsewhere()
            if seen := ([experience.observations] if experience else []) + paths:
                found |= _inspect(agent, space, sensors, np.concatenate(seen), path, first)
    return found


def _inspect(
    agent: Any, space: Observations, sensors: list[str], visited: Array, path: Array, first: int
) -> dict[str, Any]:
    importance = _sensitivity(agent, space, visited)
    found: dict[str, Any] = {"importance": importance}

    chart = _Chart(visited)
    points = chart.fold(visited)
    ranked = np.argsort(-chart.merge(importance), kind="stable")
    chief = np.sort(ranked[np.ptp(points, axis=0)[ranked] > 0][:2])
    if sensors == ["row", "column"]:  # as a grid is drawn
        chief = chief[::-1]
    if len(chief) == 2:
        found |= _maps(agent, space, chart, points, chief)
        found["policy"] -= first
        found["axes"] = [chart.name(column, sensors) for column in chief]
        found["path"] = chart.fold(path)[:, chief]
        found["is_slice"] = space.size - len(chart.cosines) > 2
    return found


class _Chart:
    """Coordinates in which a cosine and the sine beside it are one angle.

    A map over one of the two, with the other held still, would show states that cannot occur.
    """

    def __init__(self, visited: Array) -> None:
        on_circle = np.isclose(np.hypot(visited[:, :-1], visited[:, 1:]), 1, atol=1e-4).all(axis=0)
        self.cosines = np.flatnonzero(on_circle & ~_is_whole(visited)[1:])

    def fold(self, rows: Array) -> Array:
        points, at = rows.copy(), self.cosines
        points[:, at], points[:, at + 1] = np.arctan2(rows[:, at + 1], rows[:, at]), 0
        return points

    def unfold(self, points: Array) -> Array:
        rows, at = points.copy(), self.cosines
        rows[:, at], rows[:, at + 1] = np.cos(points[:, at]), np.sin(points[:, at])
        return rows

    def merge(self, shares: Array) -> Array:
        merged = shares.copy()
        merged[self.cosines] += shares[self.cosines + 1]
        return merged

    def name(self, column: int, names: Sequence[str]) -> str:
        if column not in self.cosines:
            return names[column]
        if names[column].startswith("cos "):
            return names[column].removeprefix("cos ")
        return f"atan2({names[column + 1]}, {names[column]})"


def _is_whole(rows: Array) -> Array:
    return (rows == rows.round()).all(axis=0)


def _labels(env: Any, size: int) -> tuple[list[str], list[str]]:
    sensors, actions = _LABELS.get(type(env.unwrapped).__name__.removesuffix("Env"), ([], []))
    sensors = list(env.metadata.get("observation_names", sensors))
    actions = list(env.metadata.get("action_names", actions))
    if len(sensors) != size or env.observation_space != env.unwrapped.observation_space:
        sensors = [f"obs[{i}]" for i in range(size)]
    if isinstance(space := env.action_space, Discrete):
        numbered = [f"action {space.start + i}" for i in range(space.n)]
    else:
        numbered = [f"action[{i}]" for i in range(size_of(space))]
    return sensors, actions if len(actions) == len(numbered) else numbered


def _values(agent: Any, space: Observations, rows: Array) -> Array:
    return np.array([_value(agent, space.unflatten(row)) for row in rows])


def _value(agent: Any, obs: Any) -> float:
    if not isinstance(agent, holler.Agent):
        return np.max(agent.q_values(obs))
    # One with memory is drawn as at the first step of an episode. Too many actions have no list.
    actions = None if agent._actions.choices else [agent.predict(obs, state=None)[0]]
    return agent.q_values(obs, actions, state=None).max()


def _sensitivity(agent: Any, space: Observations, visited: Array) -> Array:
    """How much the value moves when each sensor's readings are shuffled, as shares."""
    rng = np.random.default_rng(0)
    rows, others = (rng.choice(visited, max(20, 1000 // space.size)) for _ in range(2))
    values, one_hot = _values(agent, space, rows), np.eye(space.size, dtype=bool)
    shifts = [_values(agent, space, np.where(column, others, rows)) - values for column in one_hot]
    change = np.nan_to_num(np.abs(shifts), posinf=0).mean(axis=1)
    return change / (change.sum() or 1)


def _maps(
    agent: Any, space: Observations, chart: _Chart, points: Array, chief: Array
) -> dict[str, Array]:
    """Value and greedy action over two coordinates, with the others at their medians."""
    low, high = points[:, chief].min(axis=0), points[:, chief].max(axis=0)
    whole = _is_whole(points)[chief]  # such a coordinate gets a cell for each of its values
    low, span = low - whole / 2, high - low + whole
    sizes = np.where(whole, np.minimum(span, RESOLUTION), RESOLUTION).astype(int)
    centres = np.meshgrid(*((np.arange(size) + 0.5) / size for size in sizes))
    cells = np.stack(centres, axis=-1).reshape(-1, 2)
    grid = np.tile(np.quantile(points, 0.5, axis=0, method="lower"), (len(cells), 1))
    grid[:, chief] = low + cells * span
    rows = chart.unfold(np.where(_is_whole(points), grid.round(), grid))
    predict = PredictAdapter(agent)
    actions = [predict(space.unflatten(row), None, start=True) for row in rows]
    maps = {
        "value": _values(agent, space, rows),
        "policy": np.reshape(actions, (len(rows), -1))[:, 0],
        "distance": holler.KDTree((points[:, chief] - low) / span).query(cells)[0],
    }
    shaped = {name: values.reshape(sizes[::-1]) for name, values in maps.items()}
    return shaped | {"extent": np.column_stack([low, low + span]).ravel()}
