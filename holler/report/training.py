"""The report of one trained agent."""

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

from holler.data.store import Outcome
from holler.report import board, figures, timeline
from holler.report.figures import INK, PALETTE, plain
from holler.report.formatting import count, mean_and_error, number
from holler.report.page import Bitmap, Block, Picture, Section, Tiles

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PART = "train"  # marks its folder, in the manifest
MAX_BARS, MAX_STRIPS = 12, 6
_ACTION_COLOURS = ("#5aa9dd", "#b5dcb0", "#f2a65a", "#8d949c", "#d9a0c6", "#c9c96a", "#a58fd0")


def sections(trial: Outcome) -> list[Section]:
    """How well the agent does, and what it has learned."""
    found = trial.extras
    blocks: list[Block] = [Tiles(_headline(trial)), *_shortfall(trial)]
    if trial.steps and (len(trial.returns) or trial.evaluations):
        blocks.append(_learning(trial))
    if "episode_rewards" in found:
        blocks.append(_episode(found))
    if "animation" in found:
        blocks.append(
            Bitmap("animation", "gif", found["animation"].tobytes(), "One greedy episode.")
        )
    if "no_animation" in found:
        blocks.append(f"There is no animation: {found['no_animation']}.")
    if "random_scores" in found and len(found["scores"]) and not len(found["random_scores"]):
        blocks.append("To see a random policy's return for scale, pass --random-episodes N.")

    learned: list[Block] = [_value(found), _policy(found)] if "value" in found else []
    if "board_values" in found:
        learned += board.pictures(found)
    if "importance" in found and found["importance"].any():
        learned.append(_importance(found))
    inside = [Section("What it learned", learned)] if learned else []
    if "log_picture" in found:
        picture = Bitmap("log", "png", found["log_picture"].tobytes())
        inside.append(Section("The log, as it was read", [picture]))
    return [Section("Result", blocks), *inside]


def summary(trial: Outcome) -> str:
    """The report in a few lines, for the terminal."""
    lines, found = _headline(trial), trial.extras
    if "importance" in found and found["importance"].any():
        shares = zip(*_ranked(found, 6), strict=True)
        lines["Sensors"] = ", ".join(f"{name} {share:.0%}" for name, share in shares)
    width = max(map(len, lines))
    table = "\n".join(f"{label:<{width}}  {value}" for label, value in lines.items())
    return "\n\n".join([table, *(textwrap.fill(note, 100) for note in _shortfall(trial))])


def _shortfall(trial: Outcome) -> list[str]:
    """A note, if scoring ran out of steps."""
    advice = "To score N whole episodes, pass --eval-episodes N."
    if "unfinished" in trial.extras:
        steps, total = trial.extras["unfinished"]
        return [
            "Scoring takes no more steps than learning, so a greedy episode was stopped after "
            f"{count(int(steps), 'step')}, with a return of {number(total)} so far. It is not "
            f"scored. {advice}"
        ]
    return [] if len(trial.extras["scores"]) else [f"No episode was scored. {advice}"]


def _ranked(found: dict[str, Any], most: int) -> tuple[list[str], Any]:
    """The names and shares of the most important sensors, among those that count at all."""
    most = min(most, int(np.count_nonzero(found["importance"])))
    order = np.argsort(-found["importance"].round(6), kind="stable")[:most]
    return found["sensors"][order].tolist(), found["importance"][order]


def _headline(trial: Outcome) -> dict[str, str]:
    scores, logged = trial.extras["scores"], trial.extras["logged"]
    random = trial.extras.get("random_scores", np.zeros(0))
    return {
        f"Greedy return, {count(len(scores), 'episode')}": mean_and_error(scores),
        **({"A random policy's": mean_and_error(random)} if len(random) else {}),
        "Steps": f"{trial.steps:,}",
        **({"Logged transitions": f"{logged:,}"} if logged else {}),
        "Episodes": f"{len(trial.returns):,}",
        "Learning time": f"{trial.seconds:.{1 if trial.seconds >= 1 else 2}f} s",
    }


def _learning(trial: Outcome) -> Picture:
    figure, axes = figures.canvas("Learning curve", "steps", "return")
    if len(trial.returns):
        dots: dict[str, Any] = {"s": 22 if len(trial.returns) < 200 else 5, "linewidth": 0}
        dots |= {"color": PALETTE[4], "rasterized": len(trial.returns) > 2000}
        axes.scatter(np.cumsum(trial.lengths), trial.returns, label="while learning", **dots)
    checks = [(row["steps"], row["return"]) for row in trial.evaluations]
    final = checks.pop() if len(trial.extras["scores"]) else None
    caption = ""
    if checks:
        axes.plot(*np.transpose(checks), "o-", color=figures.BLUE, markersize=4, label="greedy")
        caption = (
            "Each greedy point is the mean of a few test episodes, so it can differ from the final "
            "score. Nothing is learned from either."
        )
    if final:
        axes.plot(*final, "D", color=INK, markersize=6, label="final score")
    if len(random := trial.extras.get("random_scores", np.zeros(0))):
        axes.axhline(random.mean(), color=figures.GREY, linestyle="--", label="random", zorder=1)
    axes.update_datalim([(0, 0)], updatey=False)
    figures.legend(axes)
    return Picture("learning curve", figure, caption)


def _episode(found: dict[str, Any]) -> Picture:
    observations, actions = found["episode_observations"], found["episode_actions"]
    weights = found.get("importance", np.zeros(len(found["sensors"])))
    room = min(MAX_STRIPS, np.count_nonzero(weights) or len(weights)) * bool(len(observations))
    shown = np.sort(np.argsort(-weights, kind="stable")[:room])
    labels, names = found["actions"].tolist(), ["action"]
    if not found["discrete"]:
        labels, names = [], labels[: MAX_STRIPS // 2]
    sensors = dict(zip(found["sensors"][shown].tolist(), observations.T[shown], strict=True))
    moves = dict(zip(names, actions.T, strict=False))
    figure = timeline.episode(sensors, moves, found["episode_rewards"], labels)
    caption = f"Its return is {number(found['episode_rewards'].sum())}."
    if hidden := len(weights) - len(sensors) + actions.shape[1] - len(moves):
        caption += f" Not shown: {count(hidden, 'further column')}."
    return Picture("episode", figure, caption)


def _map(found: dict[str, Any], title: str, name: str, **style: Any) -> tuple["Figure", "Axes"]:
    """A map over the two chief sensors, fading where the agent has not been."""
    figure, axes = figures.canvas(title, *map(str, found["axes"]))
    axes.grid(False)
    opacity = np.interp(found["distance"], [0.08, 0.22], [1, 0.12])
    extent = tuple(found["extent"])
    whole = (found["extent"].reshape(2, 2) % 1 == 0.5).all(axis=1)  # cells around whole numbers
    style["interpolation"] = "bilinear" if name == "value" and not whole.any() else "nearest"
    axes.imshow(found[name], origin="lower", extent=extent, aspect="auto", alpha=opacity, **style)
    axes.locator_params("x", integer=whole[0], nbins=6)
    axes.locator_params("y", integer=whole[1])
    if found["axes"][1] == "row":
        axes.invert_yaxis()
    return figure, axes


def _trace(axes: "Axes", path: Any) -> None:
    """An episode from its start."""
    look: dict[str, Any] = {"color": INK, "path_effects": figures.halo()}
    limits = axes.get_xlim(), axes.get_ylim()
    wraps = (np.abs(np.diff(path, axis=0)) > 0.7 * np.ptp(limits, axis=1)).any(axis=1)
    axes.plot(*np.insert(path, np.flatnonzero(wraps) + 1, np.nan, axis=0).T, linewidth=1.1, **look)
    axes.plot(*path[:1].T, "o", markersize=5, **look)
    axes.set(xlim=limits[0], ylim=limits[1])


def _value(found: dict[str, Any]) -> Picture:
    near = found["value"][(found["distance"] < 0.1) & np.isfinite(found["value"])]
    # Without the extremes: one cell that ends episodes can hold a value far from all others.
    low, high = np.percentile(near, [0.5, 99.5], method="nearest") if len(near) else (None, None)
    figure, axes = _map(found, "Value", "value", cmap="viridis", vmin=low, vmax=high)
    figures.scale(figure, axes, "value of the best action")
    rest = " The other sensors are held at their medians." * bool(found["is_slice"])
    return Picture(
        "value", figure, f"Pale regions are far from the states that episodes reached.{rest}"
    )


def _policy(found: dict[str, Any]) -> Picture:
    from matplotlib.colors import ListedColormap

    names = [str(name) for name in found["actions"]]
    if found["discrete"] and len(names) <= len(_ACTION_COLOURS):
        colours = _ACTION_COLOURS[0:3:2] if len(names) == 2 else _ACTION_COLOURS[: len(names)]
        style = {"cmap": ListedColormap(list(colours)), "vmin": -0.5, "vmax": len(names) - 0.5}
        figure, axes = _map(found, "Policy", "policy", **style)
        for name, colour in zip(names, colours, strict=True):
            axes.plot([], [], "s", color=colour, markersize=9, label=plain(name))
        figures.legend(axes)
    else:
        figure, axes = _map(found, "Policy", "policy", cmap="coolwarm")
        figures.scale(figure, axes, "number of the action" if found["discrete"] else names[0])
    _trace(axes, found["path"])
    line = " The line is one episode, from the dot." * bool(len(found["path"]))
    return Picture("policy", figure, f"The greedy action.{line}")


def _importance(found: dict[str, Any]) -> Picture:
    names, shares = _ranked(found, MAX_BARS)
    figure, axes = figures.canvas("Sensor importance", "", "")
    figure.set_figheight(0.8 + 0.3 * len(names))
    figures.bars(axes, shares, names, [f"{share:.0%}" for share in shares])
    if found.get("importance_is_learned"):  # in results that 0.1.0 stored
        caption = "Each sensor's share of the learned metric, whatever its units."
    else:
        caption = "Each sensor's share of the change in value when its readings are shuffled."
    if hidden := len(found["sensors"]) - len(names):
        caption += f" Not shown: {count(hidden, 'sensor')}, with {max(0, 1 - shares.sum()):.0%}."
    return Picture("sensor importance", figure, caption)
