"""Small simulated rigs, made with SciPy alone, for the tests of models and controllers."""

import numpy as np
import pandas as pd
from scipy import signal

import holler


class Lag:
    """gain / Π(lag s + 1) after a dead time, one sample at a time. It starts at rest at 0."""

    def __init__(self, gain, lags, delay=0, numerator=(1,)):
        denominator = np.array([1.0])
        for lag in lags:
            denominator = np.convolve(denominator, lag if np.ndim(lag) else [lag, 1])
        system = signal.tf2ss(gain * np.array(numerator, float), denominator)
        self.a, self.b, self.c, *_ = signal.cont2discrete(system, 1)
        self.x, self.queue = np.zeros(len(self.a)), [0.0] * delay

    def __call__(self, u):
        self.queue.append(u)
        self.x = self.a @ self.x + self.b[:, 0] * self.queue.pop(0)
        return float(self.c[0] @ self.x)


class Heater:
    """OP heats T2, and more slowly PV, which the room warms too. All rest at 20 under OP = 0."""

    def __init__(self, gain=0.6, delay=5, noise=0.05, seed=0):
        self.paths = Lag(gain, [30, 8], delay), Lag(0.8, [10], 1), Lag(0.9, [25], 9)
        self.rng, self.noise = np.random.default_rng(seed), noise

    def __call__(self, heat, room=20.0):
        slow, fast, draught = self.paths
        true = np.array([20 + slow(heat) + draught(room - 20), 20 + fast(heat), room])
        seen = true + self.noise * self.rng.normal(size=3)
        return dict(zip(["PV", "T2", "room"], seen.tolist(), strict=True))


def stairs(rng, n, hold, low=0, high=100):
    count = -(-n // hold)
    return np.repeat(rng.permutation(np.linspace(low, high, count)), hold)[:n]


def table(plant, actions):
    """The log of a plant with one action and one reading."""
    readings = [plant(u) for u in actions]
    return pd.DataFrame({"PV": [readings[0], *readings[:-1]], "OP": actions})


def step_test(path, seed=0, n=900, hold=75, noise=0.1, before=lambda u: u, after=lambda y: y):
    rng = np.random.default_rng(seed)
    actions = np.r_[np.zeros(10), stairs(rng, n, hold, -40, 40)]
    rows = table(lambda u: after(path(before(u))) + noise * rng.normal(), actions)
    return holler.read_log(rows, action="OP")


def heater_table(seed=0, n=1400, closed=False):
    """Every 2 s, with a set-point if it is under a PI, and a junk column."""
    rng, plant = np.random.default_rng(seed), Heater(seed=seed)
    plan, rooms = stairs(rng, n, 140), stairs(rng, n, 95, 15, 25)
    rows, seen, total = [], plant(0), 0.0
    for t in range(n):
        wanted, heat = 32 + 0.35 * plan[t], plan[t] * (t > 5)
        if closed:
            total = np.clip(total + 0.04 * (wanted - seen["PV"]), 0, 100)
            heat = np.clip(total + 1.5 * (wanted - seen["PV"]), 0, 100)
        extra = {"PV_SP": wanted} if closed else {}
        rows.append({"time": 2 * t, **seen, **extra, "hum": rng.normal(), "OP": heat})
        seen = plant(heat, rooms[t + 1 - (t + 1 == n)])
    return pd.DataFrame(rows)


def heater_log(seed=0, n=1400, closed=False):
    return holler.read_log(heater_table(seed, n, closed), action="OP")
