"""What a metric learned from a log, as text and as a plot."""

from dataclasses import dataclass, field
from pathlib import Path

from holler.data.archive import atomic
from holler.data.faults import find_faults
from holler.data.transitions import Transitions
from holler.metric.learner import Holler
from holler.report import figures
from holler.report.formatting import shortened
from holler.report.page import Picture

_MOST_BARS = 30
_USELESS = 0.9  # a held-out error of 1 is that of guessing the mean


@dataclass
class Findings:
    """The fields are the keys of `holler metric --json`."""

    transitions: int
    episodes: int
    importance: dict[str, float]
    dropped: dict[str, str]
    errors: dict[str, float]
    faults: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, log: Transitions, metric: Holler) -> "Findings":
        names = log.names or ()
        return cls(
            len(log),
            len(log.episode_lengths),
            dict(zip(names, metric.feature_importances_.tolist(), strict=True)),
            {names[column]: why for column, why in sorted(metric.dropped_.items())},
            metric.held_out_errors_,
            [fault.describe(log) for fault in find_faults(log)],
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
                        f"  {shortened(name, width):<{width}} {text}".rstrip()
                        for name, text in rows.items()
                    ),
                ]
            )
            for title, rows in sections.items()
            if rows
        ]
        if self.faults:
            paragraphs.append("\n  ".join(["Steps left out for a fault code", *self.faults]))
        if self.errors["learned"] > _USELESS:
            paragraphs.append(
                "This is hardly better than guessing the mean change, so trust the shares little.\n"
                "Noise may hide the motion in one step, or a sensor may be missing."
            )
        return "\n\n".join(paragraphs)

    @figures.style()
    def plot(self, path: Path, title: str) -> None:
        """Save bars for each column's importance, above bars for the errors."""
        columns = [*self.ranked(), *self.dropped]
        shown = columns[:_MOST_BARS]
        heading = "Share of the distance"
        if len(columns) > len(shown):
            heading += f" (first {len(shown)} of {len(columns)})"
        notes = [
            f"dropped: {self.dropped[name]}"
            if name in self.dropped
            else f"{self.importance[name]:.1%}"
            for name in shown
        ]
        errors = list(self.errors.values())
        figure = figures.blank(7.5, 2.4 + 0.3 * len(shown))
        figure.set_layout_engine("constrained", w_pad=0.15, h_pad=0.12)
        title = f"{shortened(title, 36)}: {self.transitions:,} transitions"
        figure.suptitle(figures.plain(title, 70), color=figures.INK)
        above, below = figure.subplots(2, height_ratios=[len(shown), len(errors)])
        shares = [self.importance[name] for name in shown]
        figures.bars(figures.titled(above, heading), shares, shown, notes)
        figures.titled(below, "Held-out prediction error (lower is better)")
        colours = [figures.BLUE if name == "learned" else figures.GREY for name in self.errors]
        figures.bars(below, errors, list(self.errors), [f"{e:.3g}" for e in errors], colours)
        with atomic(path) as file:
            file.write(Picture(title, figure).render("png"))
