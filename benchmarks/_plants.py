"""Simulated plants with noise and unmeasured loads, their logs, and the PIDs to beat.

Time is in samples, and every actuator runs from 0 to 100. A plant steps a whole batch of loops at
once, so that a population of PIDs is tried in one pass.
"""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import signal

CACHE = Path(__file__).resolve().parent.parent / "build" / "pids"
MOVE_BUDGET = 1.0  # the mean move in a sample that an optimised PID may make


class Lag:
    """gain × numerator(s) / denominator(s), after a dead time, sampled exactly."""

    def __init__(self, gain, lags=(), delay=0, numerator=(1,), denominator=(1,)):
        for lag in lags:
            denominator = np.convolve(denominator, [lag, 1])
        system = signal.tf2ss(gain * np.array(numerator, float), denominator)
        self.a, self.b, self.c, *_ = signal.cont2discrete(system, 1)
        self.delay = delay

    def start(self, batch):
        x, queue = np.zeros((len(self.a), batch)), [np.zeros(batch)] * self.delay

        def step(u):
            nonlocal x
            queue.append(u)
            x = self.a @ x + self.b * queue.pop(0)
            return self.c[0] @ x

        return step


def linear(*rows, before=lambda u: u - 50, after=lambda y: y + 50):
    """Dynamics with a row of paths for each reading, and a path for each input."""

    def start(batch):
        steps = [[path.start(batch) for path in row] for row in rows]
        return lambda u: after(
            np.array([sum(s(v) for s, v in zip(row, before(u), strict=True)) for row in steps])
        )

    return start


def conical_tank(batch):
    """A level whose surface grows with its square, and which drains by its square root."""
    level, pipe = np.full(batch, 50.0), Lag(1, [3], 2).start(batch)

    def step(u):
        nonlocal level
        inflow = np.maximum(pipe(u[0] - 50) + 50, 0)
        area = 4 + 40 * (level / 50) ** 2
        level = np.clip(level + 2 * (inflow - 50 * np.sqrt(level / 50)) / area, 0.5, 200)
        return level[None]

    return step


def furnace(batch):
    """A hearth near 1,000 K that loses its heat by radiation. A unit of the reading is 10 K."""
    hearth, probe = np.ones(batch), Lag(1, [6], 3).start(batch)

    def step(u):
        nonlocal hearth
        hearth = hearth + (np.maximum(u[0], 0) / 50 - (hearth**4 - 0.3**4) / (1 - 0.3**4)) / 120
        return 50 + probe(100 * (hearth - 1))[None]

    return step


def heat_exchanger(batch):
    """Four cells of a steam-heated tube. More flow cools the outlet, and shortens every lag."""
    rest = 100 - 80 / 1.125 ** np.arange(1, 5)
    cells, probe = np.tile(rest[:, None], batch), Lag(1, [4], 2).start(batch)

    def step(u):
        nonlocal cells
        flow = 0.02 + 0.0028 * np.maximum(u[0], 0)
        upstream = np.vstack([np.full(batch, 20.0), cells[:-1]])
        cells = cells + flow * (upstream - cells) + 0.02 * (100 - cells)
        return 50 + probe(cells[-1] - rest[-1])[None]

    return step


def reactor(batch):
    """An exothermic reaction in a stirred tank, which rings more as the coolant is turned up.

    The reading is the reactant that is left. Time is in minutes here, and a sample is 0.06.
    """

    def flow(left, heat, coolant):
        burnt = 7.2e10 * np.exp(-1e4 / heat) * left
        cooling = coolant / 100 * -np.expm1(-700 / coolant)
        return left + 0.02 * (1 - left - burnt), heat + 0.02 * (
            200 * burnt - (1 + cooling) * (heat - 350)
        )

    rest = 0.07, 446.0
    for _ in range(2000):
        rest = flow(*rest, 94.0)
    state, analyser = [np.full(batch, x) for x in rest], Lag(1, [2], 3).start(batch)

    def step(u):
        nonlocal state
        for _ in range(3):
            state = flow(*state, 81 + 0.26 * u[0])
        return 50 + analyser(600 * (state[0] - rest[0]))[None]

    return step


@dataclass
class Plant:
    """Rests at readings of 50 under actions of 50. The first readings are the targets."""

    name: str
    dynamics: Callable
    pace: int  # samples between changes of set-point
    rows: int
    closed: bool  # logged under the mediocre PID, or else as a step test
    noise: float
    swing: float = 10.0  # of the set-points
    steps: float = 20.0  # of a step test
    load: float = 6.0
    loops: int = 1
    limit: float | None = None  # on the last reading
    measured: bool = False  # the last input is a disturbance that is logged
    held_out: bool = False
    bent: bool = False
    levels: tuple = field(default=(1, -0.6, 0.4, -1, 0))


def titration(steepness):
    """A curve whose slope in the middle is this many times that at the ends of the trial."""
    return lambda x: 50 + 22 * np.arcsinh(steepness * x / 25) / np.arcsinh(steepness)


PLANTS = [
    Plant("lags", linear([Lag(0.9, [40, 12], 4)]), 200, 1500, True, 0.1),
    Plant("dead time", linear([Lag(1.2, [15], 40)]), 300, 2000, False, 0.15),
    Plant("integrator", linear([Lag(0.02, [6], 4, denominator=[1, 0])]), 200, 1600, True, 0.15),
    Plant("inverse response", linear([Lag(1, [20, 10], 1, [-14, 1])]), 220, 1200, False, 0.1),
    Plant("resonance", linear([Lag(1, [], 2, denominator=[30, 1.3, 1])]), 150, 900, True, 0.1),
    Plant(
        "coupling",
        linear([Lag(1.3, [17], 2), Lag(-0.9, [21], 5)], [Lag(0.7, [11], 7), Lag(-1.4, [14], 3)]),
        *(200, 2400, False, 0.1),
        swing=5,
        loops=2,
    ),
    *(
        Plant(
            f"titration {steepness}:1",
            linear([Lag(1, [25, 4], 4)], after=titration(steepness)),
            *(200, 3000, False, 0.15),
            swing=22,
            steps=40,
            load=3,
            levels=(1, 0.6, 0, -0.7, -1, 0.1),
            bent=True,
        )
        for steepness in (10, 50)
    ),
    Plant(
        "limit",
        linear([Lag(0.8, [50, 15], 3)], [Lag(1.1, [12], 1)]),
        *(300, 1800, True, 0.1),
        load=2,
        limit=70,
    ),
    Plant(
        "valve",
        linear([Lag(1, [20, 5], 5)], before=lambda u: 14 * 30 ** (u / 100 - 0.5) - 14),
        *(200, 2400, True, 0.1),
        swing=25,
        steps=45,
        load=3,
        levels=(1.6, 0.6, -0.2, -0.35, 0.1, 1.2),
        bent=True,
    ),
    Plant("four lags", linear([Lag(-1.5, [10] * 4)]), 200, 600, False, 0.2, held_out=True),
    Plant(
        "feed-forward",
        linear([Lag(0.7, [30, 6], 8), Lag(0.6, [25], 12)]),
        *(250, 2000, True, 0.1),
        measured=True,
        held_out=True,
    ),
    Plant("conical tank", conical_tank, 250, 2000, False, 0.2, swing=25, bent=True),
    Plant("slow oven", linear([Lag(1.4, [160, 30], 20)]), 600, 3000, True, 0.1, held_out=True),
    Plant(
        "furnace",
        furnace,
        *(250, 2500, True, 0.1),
        swing=14,
        load=3,
        levels=(1, 0.3, -0.8, -2, -1.4, 0),
        bent=True,
        held_out=True,
    ),
    Plant(
        "heat exchanger",
        heat_exchanger,
        *(200, 2400, False, 0.15),
        swing=10,
        steps=45,
        load=3,
        levels=(1, 3, 2, -0.3, -0.9, 0.2),
        bent=True,
        held_out=True,
    ),
    Plant(
        "reactor",
        reactor,
        *(150, 1800, False, 0.1),
        swing=12,
        steps=45,
        load=3,
        levels=(1, 1.8, 0.6, -0.5, -1, 0),
        bent=True,
        held_out=True,
    ),
]

THREE_LOOPS = Plant(
    "three loops",
    linear(
        [Lag(0.66, [13], 5), Lag(-0.3, [17, 4], 7), Lag(-0.2, [18], 2)],
        [Lag(0.6, [7, 3], 9), Lag(-1.3, [10], 6), Lag(-0.3, [14], 3)],
        [Lag(-0.4, [16], 12), Lag(0.5, [22, 5], 9), Lag(0.9, [20, 6], 2)],
    ),
    *(200, 3000, False, 0.1),
    loops=3,
)


class PID:
    """A batch of PIDs, with a filtered derivative of the reading, and no wind-up."""

    def __init__(self, gain, integral, derivative, lag):
        self.gain, self.integral, self.derivative = gain, integral, derivative
        self.lag, self.sum, self.smooth = lag, 50.0, None

    def __call__(self, readings, targets):
        y = readings[: len(targets)]
        self.smooth = y if self.smooth is None else self.smooth
        slope = (y - self.smooth) / (1 + self.lag)
        self.smooth = self.smooth + slope
        direct = self.gain * (targets - y - self.derivative * slope)
        wider = self.sum + self.gain * (targets - y) / self.integral
        winding = (np.abs(direct + wider - 50) > 50) & (
            (wider - self.sum) * (direct + wider - 50) > 0
        )
        self.sum = np.where(winding, self.sum, wider)
        return np.clip(direct + self.sum, 0, 100)


def run(plant, control, targets, loads, rng, batch=1, gain=1.0):
    """Close the loop. Gives the true readings, the noisy ones and the actions: (n, k, batch)."""
    step, n = plant.dynamics(batch), len(targets)
    y = step(np.full((plant.loops + plant.measured, batch), 50.0))
    upsets = 50 + 15 * np.repeat(rng.uniform(-1, 1, n), int(0.7 * plant.pace))[:n]
    upsets[: plant.pace // 4] = 50
    noise = plant.noise * rng.normal(size=(n, len(y) + plant.measured, 1))
    record = []
    for t in range(n):
        extra = np.full((int(plant.measured), batch), upsets[t])
        seen = np.vstack([y, extra]) + noise[t]
        u = control(seen, targets[t][:, None]) + np.zeros((plant.loops, batch))
        record.append((y, seen, u))
        y = step(np.vstack([50 + gain * (u - 50) + loads[t][:, None], extra]))
    return map(np.array, zip(*record, strict=True))


def trial(plant):
    """The set-points and loads on which every controller is scored."""
    levels = np.array([np.roll(plant.levels, 2 * i) for i in range(plant.loops)]).T
    targets = np.repeat(50 + plant.swing * levels, 2 * plant.pace, axis=0)
    loads = np.resize([[1.0], [0], [-1], [0]], (len(levels) + 1, 1)) * (-1) ** np.arange(
        plant.loops
    )
    loads = np.repeat(np.vstack([0 * loads[:1], loads]), 2 * plant.pace, axis=0)
    return targets, plant.load * loads[plant.pace :][: len(targets)]


def score(plant, control, seed=0, batch=1, gain=1.0):
    """Integrated absolute error, mean move, the worst offset over its step, and the excess."""
    targets, loads = trial(plant)
    y, _, u = run(plant, control, targets, loads, np.random.default_rng(seed), batch, gain)
    errors = y[:, : plant.loops] - targets[..., None]
    ends = errors.reshape(-1, 2 * plant.pace, plant.loops, batch)[:, -plant.pace // 5 :].mean(
        axis=1
    )
    sizes = np.abs(np.diff(targets[:: 2 * plant.pace], axis=0, prepend=50))[..., None]
    return {
        "error": np.abs(errors).sum(axis=(0, 1)),
        "travel": np.abs(np.diff(u, axis=0)).mean(axis=(0, 1)),
        "offset": (np.abs(ends) / sizes).max(axis=(0, 1)),
        "excess": y[:, -1].max(axis=0) - (plant.limit or np.inf),
    }


def least_error(plant):
    """What no controller of one loop can beat, as its actuator has bounds and the plant has lags.

    From rest on each set-point, the actuator is at its bound until the reading first meets the
    next. Nothing is counted after that: no overshoot, no noise and no change of load.
    """
    targets, loads = (part[:: 2 * plant.pace, 0] for part in trial(plant))
    starts, sweep = np.append(50, targets[:-1]), np.linspace(0, 100, 401)
    swept, step = plant.dynamics(len(sweep)), plant.dynamics(len(targets))
    rests = [swept(sweep[None]) for _ in range(10 * plant.pace)][-1][0]
    holding = np.interp(starts, np.sort(rests), sweep[np.argsort(rests)])
    for _ in range(10 * plant.pace):
        y = step(holding[None])[0]
    ways, errors = np.sign(targets - starts), []
    for _ in range(2 * plant.pace):
        errors.append(ways * (targets - y))
        y = step((50 + 50 * ways * np.sign(rests[-1] - rests[0]) + loads)[None])[0]
    return np.sum(errors, where=np.minimum.accumulate(errors) > 0)


def best_pid(plant):
    """The gains with the least error on the true plant, by the cross-entropy method.

    They keep to the move budget and the limit, and must not ring if the plant's gain is 30% higher.
    """
    key = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:12]
    path = CACHE / f"{plant.name}-{key}.json"
    if path.exists():
        return np.array(json.loads(path.read_text()))
    step, size = plant.dynamics(plant.loops), 96
    push = np.eye(plant.loops + plant.measured, plant.loops)
    signs = np.sign(np.diag([step(50 + push) for _ in range(plant.pace)][-1] - 50))[:, None]
    rng = np.random.default_rng(0)
    start = np.log([1, plant.pace / 6, plant.pace / 40, 2]).repeat(plant.loops)
    mean, spread, best = start, np.eye(len(start)), (np.inf, None)
    for _ in range(12 + 10 * plant.loops):
        draws = rng.multivariate_normal(mean, spread, size)
        gains = np.exp(draws.T).reshape(4, plant.loops, size)
        gains[0] *= signs
        both = score(plant, PID(*np.tile(gains, 2)), 0, 2 * size, np.repeat([1, 1.3], size))
        error, travel, excess = (both[k].reshape(2, size) for k in ("error", "travel", "excess"))
        cost = np.maximum(error[0], error[1] / 1.5) * np.maximum(1, travel[0] / MOVE_BUDGET) ** 2
        cost *= 1 + np.maximum(0, excess[0] - 3 * plant.noise)
        elite = np.argsort(cost)[:14]
        best = min(best, (cost[elite[0]], gains[..., elite[:1]]), key=lambda pair: pair[0])
        away = draws[elite] - mean
        mean, spread = draws[elite].mean(axis=0), 0.2 * spread + 0.8 * away.T @ away / len(elite)
    CACHE.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(best[1].tolist()))
    return best[1]


def mediocre_pid(plant):
    """A PI as it is often left: 40% of the best gain, and a longer integral time."""
    gain, integral, *_ = best_pid(plant)
    return PID(0.4 * gain, 1.5 * integral, 0.0, 0.0)


def record(plant, seed, pid=None):
    """A log as a rig would write it, with a junk column, under a load that wanders."""
    rng, n = np.random.default_rng([seed, len(plant.name)]), plant.rows

    def stairs(low, high, hold):
        columns = []
        for _ in range(plant.loops):
            holds = rng.integers(hold // 2, 3 * hold // 2, n)
            count = np.searchsorted(np.cumsum(holds), n) + 1
            levels = rng.permutation(np.linspace(low, high, count))
            columns.append(np.repeat(levels, holds[:count])[:n])
        return np.array(columns).T

    wander = signal.lfilter([0.1], [1, -0.995], rng.normal(size=(n, plant.loops)), axis=0)
    if plant.closed:
        plan = 50 + plant.swing * stairs(min(plant.levels), max(plant.levels), plant.pace)
        control = pid or mediocre_pid(plant)
    else:
        plan, control = 50 + plant.steps * stairs(-1, 1, plant.pace // 2), lambda _, step: step
    _, seen, u = run(plant, control, plan, wander * plant.load / 6, rng)
    columns = {"time": np.arange(n)}
    columns |= {f"PV{i + 1}": column for i, column in enumerate(seen[..., 0].T)}
    columns |= {f"PV{i + 1}_SP": column for i, column in enumerate(plan.T) if plant.closed}
    columns |= {f"OP{i + 1}": column for i, column in enumerate(u[..., 0].T)}
    return pd.DataFrame(columns | {"hum": rng.normal(size=n)})
