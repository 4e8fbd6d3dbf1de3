"""What a metric learned from a log, as text and as a plot."""

from dataclasses import dataclass, field
from pathlib import Path

from holler.data.archive import atomic
from holler.data.faults import find_faults
from holler.data.transitions import Transitions
from holler.metric.learner import Holler
from holler.metric.uses import uses
from holler.report import figures
from holler.report.formatting import shortened
from holler.report.page import Picture

_MOST_BARS = 30
_MOST_USES = 3  # that are printed for a sensor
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
    predicts: dict[str, dict[str, float]] = field(default_factory=dict)

    @classmethod
    def of(cls, log: Transitions, metric: Holler) -> "Findings":
        names = log.names or ()
        kept = [column for column in range(len(names)) if column not in metric.dropped_]
        outcomes = [*(f"change of {names[column]}" for column in kept), "reward", "ending"]
        predicts = {
            names[column]: {outcomes[at]: float(row[at]) for at in (-row).argsort() if row[at]}
            for column, row in zip(kept, uses(log, kept), strict=True)
        }
        return cls(
            len(log),
            len(log.episode_lengths),
            dict(zip(names, metric.feature_importances_.tolist(), strict=True)),
            {names[column]: why for column, why in sorted(metric.dropped_.items())},
            metric.held_out_errors_,
            [fault.describe(log) for fault in find_faults(log)],
            predicts,
        )

    def ranked(self) -> list[str]:
        """Return the columns that were kept, the most useful first."""
        kept = [name for name in self.importance if name not in self.dropped]
        return sorted(kept, key=lambda name: -self._best(name))

    def _best(self, name: str) -> float:
        return max(self.predicts.get(name, {}).values(), default=0.0)

    def _uses(self, name: str, most: int) -> str:
        found = [*self.predicts.get(name, {}).items()]
        said = [f"{shortened(outcome, 40)} {share:.0%}" for outcome, share in found[:most]]
        more = [f"and {len(found) - most} more"] * (len(found) > most)
        return ", ".join(said + more) or "no clear gain"

    def text(self) -> str:
        kept = self.ranked()
        sections = {
            "What each sensor helps to predict, and the share of the error that it removes": {
                name: self._uses(name, _MOST_USES) for name in kept
            },
            "Dropped": self.dropped,
            "Weight in the metric's distance, which does not rank the sensors": {
                name: f"{self.importance[name]:6.1%}" for name in kept
            },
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
        if not all(map(self._best, kept)):
            paragraphs[0] += (
                "\nA sensor with no clear gain may still matter: another may stand in for it,\n"
                "or its effect may be too slow or too rare to show in single steps."
            )
        if self.faults:
            paragraphs.append("\n  ".join(["Steps left out for a fault code", *self.faults]))
        if self.errors["learned"] > _USELESS:
            paragraphs.append(
                "This is hardly better than guessing the mean change, so trust it little.\n"
                "Noise may hide the motion in one step, or a sensor may be missing."
            )
        return "\n\n".join(paragraphs)

    @figures.style()
    def plot(self, path: Path, title: str) -> None:
        """Save bars for each column's best use, above bars for the errors."""
        columns = [*self.ranked(), *self.dropped]
        shown = columns[:_MOST_BARS]
        heading = "Prediction error that it removes"
        if len(columns) > len(shown):
            heading += f" (first {len(shown)} of {len(columns)})"
        notes = [
            f"dropped: {self.dropped[name]}" if name in self.dropped else self._uses(name, 1)
            for name in shown
        ]
        errors = list(self.errors.values())
        figure = figures.blank(7.5, 2.4 + 0.3 * len(shown))
        figure.set_layout_engine("constrained", w_pad=0.15, h_pad=0.12)
        title = f"{shortened(title, 36)}: {self.transitions:,} transitions"
        figure.suptitle(figures.plain(title, 70), color=figures.INK)
        above, below = figure.subplots(2, height_ratios=[len(shown), len(errors)])
        shares = [self._best(name) for name in shown]
        figures.bars(figures.titled(above, heading), shares, shown, notes)
        figures.titled(below, "Held-out prediction error (lower is better)")
        colours = [figures.BLUE if name == "learned" else figures.GREY for name in self.errors]
        figures.bars(below, errors, list(self.errors), [f"{e:.3g}" for e in errors], colours)
        with atomic(path) as file:
            file.write(Picture(title, figure).render("png"))
