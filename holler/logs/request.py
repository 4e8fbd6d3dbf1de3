"""What the user has said about a log, which overrides every guess."""

from collections.abc import Sequence
from dataclasses import dataclass

from holler.data.transitions import checked_period
from holler.logs import names

GUESSES = (
    *("angles", "blanks", "codes", "endings", "episode", "flags", "gaps", "next", "order"),
    *("padding", "rates", "resets", "reward", "time"),
)
AXES = ("steps", "columns,steps", "episodes,steps", "steps,episodes")


@dataclass
class Request:
    """The options of `read_log`, with a list for each that takes names."""

    action: Sequence[str] = ()
    state: Sequence[str] = ()
    episode: Sequence[str] = ()
    reward: Sequence[str] = ()
    time: Sequence[str] = ()
    next_state: Sequence[str] = ()
    terminated: Sequence[str] = ()
    truncated: Sequence[str] = ()
    no_guess: Sequence[str] = ()
    period: float | None = None
    time_format: str | None = None
    discrete: bool | None = None
    late_action: bool | None = None
    axes: str | None = None
    sheet: str | None = None
    decimal: str | None = None
    skip_bad_rows: bool = False

    def __post_init__(self) -> None:
        self.period = checked_period(self.period)
        self.no_guess = [part.strip() for text in self.no_guess for part in text.split(",")]
        self.axes = None if self.axes is None else str(self.axes).replace(" ", "")
        self.time_format = None if self.time_format is None else str(self.time_format)
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}")
        if self.axes not in (None, *AXES):
            raise ValueError(f"axes must be {' or '.join(map(repr, AXES))}, not {self.axes!r}")
        if unknown := set(self.no_guess) - set(GUESSES):
            raise ValueError(f"no_guess takes {names.listing(GUESSES)}, not {min(unknown)!r}")

    @property
    def action_names(self) -> list[str]:
        """What the action may be called."""
        parts = [part for name in self.action for part in (name, *name.split(","))]
        return list(dict.fromkeys(parts)) or ["action", "actions", "act"]

    def guesses(self, what: str) -> bool:
        return what not in self.no_guess
