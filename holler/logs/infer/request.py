"""What the user has said about a log, which overrides every guess."""

from collections.abc import Sequence
from dataclasses import dataclass

from holler.data.transitions import checked_period
from holler.logs import names

GUESSES = ("angles", "codes", "endings", "gaps", "next", "order", "padding", "rates", "resets")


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
    discrete: bool | None = None
    late_action: bool | None = None
    sheet: str | None = None
    decimal: str | None = None
    skip_bad_rows: bool = False

    def __post_init__(self) -> None:
        self.period = checked_period(self.period)
        self.no_guess = [part.strip() for text in self.no_guess for part in text.split(",")]
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}")
        if unknown := set(self.no_guess) - set(GUESSES):
            raise ValueError(f"no_guess takes {names.listing(GUESSES)}, not {min(unknown)!r}")

    def guesses(self, what: str) -> bool:
        return what not in self.no_guess
