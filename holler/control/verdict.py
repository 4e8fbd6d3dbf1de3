"""What can be said of a controller before anything moves."""

from dataclasses import dataclass

import numpy as np

from holler.control.design import Design
from holler.control.margins import Margins, pinned
from holler.control.plant import Plant
from holler.control.trials import Trace, Trial
from holler.data.arrays import Floats

BAND = 0.05  # of a step: a reading has settled once it stays this near its end
STEP = 0.5  # in half ranges of the log
LEAD_IN = 5  # samples at rest before that step


@dataclass(frozen=True)
class Verdict:
    """Times are in steps. Printing it gives a summary, in seconds if the log has a period.

    Attributes
    ----------
    fit : dict
        For each reading with a target or a limit, the R² of free runs over held-out rows.
    settling_time, overshoot : dict
        For each target, predicted for a step of a quarter of its logged range: the time to stay
        within 5% of the step, and the overshoot as a share of it.
    gain_tolerance, delay_tolerance : tuple
        The loop stays stable with the plant's gain times anything between these, and with its
        longest dead time anywhere between those.
    gain_uncertainty : float
        The relative standard error of the model's gain.
    delay : float
        The model's longest dead time.
    covered : dict
        The range of each action and reading in the log.
    target_range : dict
        The values that each target may be set to.
    limits : dict
        Each limit as it is kept, with the margin for the model's error taken off.
    load_tolerance : dict
        For each limit, an action and the largest sudden load, in that action's units, that does not
        carry a reading past the limit when it is held there.
    notes : list of str
        What else to know before switching on.
    """

    fit: dict[str, float]
    settling_time: dict[str, float]
    overshoot: dict[str, float]
    gain_tolerance: tuple[float, float]
    delay_tolerance: tuple[float, float]
    gain_uncertainty: float
    delay: float
    covered: dict[str, tuple[float, float]]
    target_range: dict[str, tuple[float, float]]
    limits: dict[str, tuple[float, float]]
    load_tolerance: dict[str, tuple[str, float]]
    notes: list[str]
    period: float | None

    def rows(self) -> dict[str, str]:
        """The summary, as text by heading."""

        def time(steps: float) -> str:
            return duration(steps, self.period)

        def each(values: dict[str, str]) -> str:
            return ", ".join(f"{name} {text}" for name, text in values.items())

        rows = {
            "Held-out fit (R²)": each({k: f"{v:.3f}" for k, v in self.fit.items()}),
            "Settling time": each({k: time(v) for k, v in self.settling_time.items()}),
            "Overshoot": each({k: f"{v:.0%}" for k, v in self.overshoot.items()}),
            "Stable with a gain of": "{:.3g} to {:.3g} times the model's".format(
                *self.gain_tolerance
            )
            + f", which is known to ±{max(self.gain_uncertainty, 0.001):.1%}",
            "Stable with a dead time of": " to ".join(map(time, self.delay_tolerance))
            + f"; the model's is {time(self.delay)}",
            "The log covers": each({k: span(*v) for k, v in self.covered.items()}),
            "Targets may be": each({k: span(*v) for k, v in self.target_range.items()}),
            "Limits, with their margin": each({k: span(*v) for k, v in self.limits.items()}),
            "Limits bear a sudden load": each(
                {
                    k: f"up to a move of {x:.2g} in {name}"
                    for k, (name, x) in self.load_tolerance.items()
                }
            ),
        }
        return {heading: text for heading, text in rows.items() if text}

    def __str__(self) -> str:
        return "\n".join([*(f"{k:<28}{text}" for k, text in self.rows().items()), *self.notes])


def duration(steps: float, period: float | None) -> str:
    """A number of steps, in the unit that suits it."""
    if not np.isfinite(steps):
        return "too long to tell"
    if period is None:
        return f"{steps:.{int(steps < 10)}f} steps"
    seconds = steps * period
    size, unit = (3600, "h") if seconds >= 10800 else (60, "min") if seconds >= 600 else (1, "s")
    return f"{seconds / size:.3g} {unit}"


def span(low: float, high: float) -> str:
    """A range, which may be open at one end."""
    if np.isinf(low) or np.isinf(high):
        return f"at most {high:.4g}" if np.isinf(low) else f"at least {low:.4g}"
    return f"{low:.4g} to {high:.4g}"


def approach(plant: Plant, targets: Floats, spans: int, load: float = 0.0) -> Trial:
    """From rest to these scaled targets, and from half way on, under a load on every action."""
    away, n = targets - plant.usual[plant.aimed], spans * plant.span
    moves = np.linalg.pinv(plant.gains, 1e-2) @ np.where(away < 0, -STEP, STEP)
    moves /= max(1, np.abs(moves / plant.room).max())
    start = plant.resting(targets - plant.gains @ moves)
    loads = np.outer(np.arange(n) >= n // 2, load * moves)
    rows = np.where(np.arange(n)[:, None] < LEAD_IN, start[plant.aimed], targets)
    return Trial(plant, start, rows, loads, noisy=bool(load))


def step_figures(run: Trace) -> tuple[Floats, Floats]:
    """The settling time and the overshoot of each target."""
    outputs = run.outputs[LEAD_IN:, : run.targets.shape[1]]
    sizes = run.targets[-1] - run.targets[0]
    errors = (outputs - outputs[-1]) / np.where(sizes, sizes, np.inf)
    times = len(errors) - np.argmax(np.abs(errors[::-1]) > BAND, axis=0).astype(float)
    times[np.abs(errors).max(axis=0) <= BAND] = 0
    return np.where(times > 0.7 * len(errors), np.inf, times), np.abs(errors.max(axis=0))


def tolerances(design: Design, plant: Plant) -> tuple[tuple[float, float], tuple[float, float]]:
    """The gains and the longest dead times between which the loop was found to be stable."""
    margins = Margins(design, plant)

    def later(share: float) -> Floats:
        return plant.variant(later=share)

    weakest = margins.furthest(plant.variant, (1, 0.5, 0.25))
    strongest = margins.furthest(plant.variant, (1, 1.25, 1.5, 1.75, 2, 2.5, 3, 4))
    shares = [
        margins.furthest(later, (0, -0.1, -0.2, -0.35, -0.6, -1)),
        margins.furthest(later, (0, 0.1, 0.2, 0.35, 0.6, 1, 1.5, 2.5)),
    ]
    earliest, latest = (
        max(
            r["delay"][: r["inputs"]][r["source"][: r["inputs"]] < plant.actions].max()
            for r in later(share)
        )
        for share in shares
    )
    return (weakest, strongest), (float(earliest), float(latest))


def load_borne(design: Design, plant: Plant, o: int) -> tuple[int, float]:
    """The action that moves an output most, and the load on it that uses up a limit's margin."""
    signal, n = plant.actions + plant.columns[o], 8 * plant.span
    effects = plant.steps(o, plant.span)[:, 0, -1] * plant.room
    action = int(np.argmax(np.abs(effects)))
    rest = plant.usual[plant.aimed]
    loop, true, load = pinned(design, plant, o, 1e-6), plant.variant(), 0.1
    for _ in range(4):  # bounds and rates make the excursion grow faster than the load
        loads = np.outer(np.arange(n) >= LEAD_IN, load * np.eye(plant.actions)[action])
        run = Trial(plant, plant.usual, np.tile(rest, (n, 1)), loads, noisy=False).run(loop, true)
        excursion = np.abs(run.outputs[:, o] - run.outputs[0, o]).max() / plant.model.scale[signal]
        load = min(load * (plant.margins[o] / (excursion + 1e-9)) ** 0.8, plant.room[action])
    return action, float(load * plant.model.scale[action])
