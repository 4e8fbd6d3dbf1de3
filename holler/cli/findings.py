"""What a metric learned from a log, as text and as a plot."""

import warnings
from dataclasses import dataclass
from pathlib import Path

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from holler.data.archive import atomic
from holler.data.transitions import Transitions
from holler.metric.learner import Holler

_MOST_BARS = 30
_USELESS = 0.9  # a held-out error of 1 is that of guessing the mean
_BLUE, _GREY = "#2a6fb0", "#a9afb6"


@dataclass
class Findings:
    """The fields are the keys of `holler metric --json`."""

    transitions: int
    episodes: int
    importance: dict[str, float]
    dropped: dict[str, str]
    errors: dict[str, float]

    @classmethod
    def of(cls, log: Transitions, metric: Holler) -> "Findings":
        names = log.names or ()
        return cls(
            len(log),
            len(log.episode_lengths),
            dict(zip(names, metric.feature_importances_.tolist(), strict=True)),
            {names[column]: why for column, why in sorted(metric.dropped_.items())},
            metric.held_out_errors_,
        )

    def ranked(self) -> list[str]:
        """Return the columns that were kept, the most important first."""
        kept = [name for name in self.importance if name not in self.dropped]
        return sorted(kept, key=lambda name: -self.importance[name])

    def text(self) -> str:
        shares = {name: self.importance[name] for name in self.ranked()}
        sections = {
            "Sensors that matter, by share of the distance": {
                name: f"{share:6.1%}  {'#' * round(40 * share)}" for name, share in shares.items()
            },
            "Dropped": self.dropped,
            "Error in predicting held-out steps, as a share of their variance": {
                name: f"{error:.3g}" for name, error in self.errors.items()
            },
        }
        width = min(60, max(map(len, [*self.importance, *self.errors])))
        paragraphs = [
            "\n".join(
                [
                    title,
                    *(
                        f"  {_short(name, width):<{width}} {text}".rstrip()
                        for name, text in rows.items()
                    ),
                ]
            )
            for title, rows in sections.items()
            if rows
        ]
        if self.errors["learned"] > _USELESS:
            paragraphs.append(
                "This is hardly better than guessing the mean change, so trust the shares little.\n"
                "Noise may hide the motion in one step, or a sensor may be missing."
            )
        return "\n\n".join(paragraphs)

    def plot(self, path: Path, title: str) -> None:
        """Save bars for each column's importance, above bars for the errors."""
        columns = [*self.ranked(), *self.dropped]
        shown = columns[:_MOST_BARS]
        heading = "Share of the distance"
        if len(columns) > len(shown):
            heading += f" (the first {len(shown)} of {len(columns)} columns)"
        notes = [
            f"dropped: {self.dropped[name]}"
            if name in self.dropped
            else f"{self.importance[name]:.1%}"
            for name in shown
        ]
        errors = list(self.errors.values())
        # Names stay text, whatever dollar signs they hold or letters the font lacks.
        with (
            rc_context({"text.parse_math": False, "text.usetex": False}),
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure = Figure(figsize=(7.5, 2.6 + 0.3 * len(shown)))
            figure.set_layout_engine("constrained", w_pad=0.15, h_pad=0.12)
            figure.suptitle(f"{_short(title)}: {self.transitions:,} transitions", weight="bold")
            above, below = figure.subplots(2, height_ratios=[len(shown), len(errors)])
            _bars(above, heading, shown, [self.importance[name] for name in shown], notes, _BLUE)
            _bars(
                below,
                "Held-out prediction error (lower is better)",
                list(self.errors),
                errors,
                [f"{error:.3g}" for error in errors],
                [_BLUE if name == "learned" else _GREY for name in self.errors],
            )
            with atomic(path) as file:
                figure.savefig(file, format="png", dpi=150)


def _short(text: str, width: int = 36) -> str:
    return text if len(text) <= width else f"{text[: width // 2]}…{text[1 - width // 2 :]}"


def _bars(
    axes: Axes,
    title: str,
    names: list[str],
    values: list[float],
    notes: list[str],
    colour: str | list[str],
) -> None:
    bars = axes.barh(range(len(names)), values, color=colour, height=0.7)
    axes.bar_label(bars, [_short(note, 60) for note in notes], padding=4, color="#444444")
    axes.set_yticks(range(len(names)), [_short(name) for name in names])
    axes.set(xticks=[], xlim=(0, 1.15 * max(values) or 1), ylim=(len(names) - 0.5, -0.5))
    axes.set_title(title, loc="left", fontsize="medium")
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)
