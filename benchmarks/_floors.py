"""The plain work that the sweep holds a call against, where it has no peer."""

import hashlib
import os
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import optimize, signal
from scipy.spatial import KDTree
from sklearn.neural_network import MLPRegressor

from benchmarks._inputs import RNG


def play(env, steps, action=None):
    env.reset(seed=0)
    for _ in range(steps):
        if any(env.step(env.action_space.sample() if action is None else action)[2:4]):
            env.reset()


def network(obs):
    """Acting, as deep RL would with no framework: the input checked, and two layers of 64."""
    first, second, last = (RNG.random(shape) for shape in [(np.size(obs), 64), (64, 64), (64, 3)])
    return lambda: (
        np.tanh(np.tanh(np.asarray_chkfinite(obs, float).ravel() @ first) @ second) @ last
    ).argmax()


def fit_network(log):
    """Fifty passes over up to 2,000 steps, by the four networks of a model."""
    inputs = np.c_[log.observations, log.actions][:2000]
    for _ in range(4):
        network = MLPRegressor(hidden_layer_sizes=(64, 64), max_iter=50, n_iter_no_change=50)
        network.fit(inputs, log.changes[:2000])


def fit_lag(table):
    """SciPy's fit of one lag to up to 5,000 rows, at each of ten dead times."""
    u, y = table["OP"].to_numpy()[:5000], table["PV"].to_numpy()[:5000]

    def errors(p, delay):
        return p[2] + signal.lfilter([0] * delay + [p[0]], [1, -p[1]], u - u[0]) - y

    for delay in range(10):
        optimize.least_squares(errors, [0.1, 0.9, 40], bounds=(0, [9, 1, 99]), args=[delay])


def write(path):
    data = Path(path).read_bytes()

    def call():
        with Path("floor").open("wb") as file:
            file.write(data + hashlib.sha256(data).digest())
            file.flush()
            os.fsync(file.fileno())

    return call


def read(*paths):
    return lambda: [hashlib.sha256(Path(path).read_bytes()).digest() for path in paths]


def plot(columns, path="floor.png"):
    figure = Figure(layout="constrained")
    for axes, column in zip(figure.subplots(len(columns), squeeze=False), columns, strict=True):
        axes[0].plot(column)
    figure.savefig(path, dpi=150)


def print_numbers(path):
    numbers, flush = RNG.random(Path(path).read_text().count(",")), write(path)
    return lambda: (",".join(map(str, numbers.astype(np.float32))), flush(), flush())


def neighbours(log):
    points = log.observations[:5000] / log.observations.std(axis=0)
    return lambda: [KDTree(points).query(points, 10) for _ in range(10)]


def updates(count):
    """The least that a LogDet step does in NumPy."""
    w, u = np.eye(4), np.ones(4)
    return lambda: [w - np.outer(v := w @ u, v) / (u @ v) for _ in range(count)]
