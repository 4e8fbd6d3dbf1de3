"""The rows of the sweep. A set-up takes a size, and gives the call and then its peer or floor."""

import functools
import itertools
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stderr
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pandas as pd
from scipy import optimize, signal, sparse
from scipy.spatial import KDTree
from sklearn.feature_selection import mutual_info_regression

import holler
from benchmarks._floors import (
    fit_lag,
    fit_network,
    neighbours,
    network,
    play,
    plot,
    print_numbers,
    read,
    updates,
    write,
)
from benchmarks._inputs import (
    CAR,
    RNG,
    SEED,
    arrays_of,
    cases,
    controller,
    lake,
    learned,
    metric,
    model,
    new,
    poles,
    rig,
    rig_file,
    rig_log,
    swings,
    task_of,
)
from holler import experiments
from holler.experiments.runner import Experiment
from holler.experiments.trial import run_trial


class Row(NamedTuple):
    name: str
    set_up: Callable
    small: int
    large: int
    unit: str
    floor: str
    growth: float = 10  # of the job itself, over a tenfold input
    warm: bool = True


class Spent(NamedTuple):
    """What a call gives if it worked in other processes."""

    seconds: float
    megabytes: float


ROWS: list[Row] = []


def row(name, *args, **more):
    def add(set_up):
        ROWS.append(Row(name, set_up, *args, **more))
        return set_up

    return add


# Agents

NETWORK = "a 64 × 64 network in NumPy"
WRITE, READ = "hashing and writing as many bytes", "reading and hashing the file"


def learn(kind, n):
    env = gym.make(task_of(kind))
    return lambda: new(kind, env).learn(n), lambda: play(env, n)


def ask(kind, method, n):
    agent = learned(kind, n)
    obs = swings(n).observations[7] if kind == "Agent" else agent.env.reset(seed=0)[0]
    args = (obs, np.zeros(1, np.float32)) if method == "forecast" else (obs,)
    return partial(getattr(agent, method), *args), network(obs)


def by_hand(kind, n):
    env = gym.make(task_of(kind))

    def loop():
        agent, (obs, _) = new(kind, env), env.reset(seed=0)
        for _ in range(n):
            action = agent.act(obs)
            after, reward, terminated, truncated, _ = env.step(action)
            agent.observe(obs, action, reward, after, terminated, truncated)
            obs = env.reset()[0] if terminated or truncated else after

    return loop, lambda: new(kind, env).learn(n)


def ingest(kind, n):
    env = gym.make(task_of(kind))
    log = holler.collect(env, steps=n, seed=SEED)
    return lambda: new(kind, env).ingest(log), lambda: play(env, n)


def save(make, n):
    make(n).save("saved")
    return partial(make(n).save, "saved"), write("saved")


def load(make, n):
    make(n).save("saved")
    return partial(holler.load, "saved"), read("saved")


def stored(name, make, *sizes, growth=10):
    row(f"{name}.save", *sizes, WRITE, growth)(partial(save, make))
    row(f"load({name})", *sizes, READ, growth)(partial(load, make))


@row("Agent.from_log", 100, 1000, "steps", "scikit-learn's MLP")
def _(n):
    return partial(learned.__wrapped__, "Agent", n), partial(fit_network, swings(n))


for kind in "Agent", "FittedRMax", "Sarsa", "CAPI", "ManCAPI", "QLearning":
    known = 100, 1000, "steps learned"
    methods = ["predict", "q_values", "act"] + ["forecast"] * (kind == "Agent")
    for method in methods + ["explain"] * (kind in ("Agent", "CAPI", "ManCAPI")):
        row(f"{kind}.{method}", *known, NETWORK, 1.5)(partial(ask, kind, method))
    stored(kind, partial(learned, kind), *known)
    sizes = (20, 100) if kind == "Agent" else (100, 1000)
    row(f"{kind}.learn", *sizes, "steps", "random play")(partial(learn, kind))
    sizes = (10, 25) if kind == "Agent" else sizes  # the plans are those of learn
    row(f"{kind}.act, observe", *sizes, "steps", "learn")(partial(by_hand, kind))
    if kind != "Agent":  # whose from_log is its ingest
        row(f"{kind}.ingest", *sizes, "steps", "random play")(partial(ingest, kind))


@row("Agent.export", 100, 1000, "steps learned", "printing and writing as many numbers")
def _(n):
    learned("Agent", n).export("policy.c")
    return partial(learned("Agent", n).export, "policy.c"), print_numbers("policy.c")


@row("Agent.predict, a batch", 10, 1000, "observations", "that network, on each")
def _(n):
    batch, each = swings(10_000).observations[:n], network(np.zeros(3))
    return partial(learned("Agent", 1000).predict, batch), lambda: [each() for _ in range(n)]


@row("Agent.experience", 100, 1000, "steps learned", "making Transitions of its arrays")
def _(n):
    log, agent = swings(n), learned("Agent", n)
    arrays = log.observations, log.actions, log.next_observations, log.rewards
    return lambda: agent.experience, lambda: holler.Transitions(*arrays)


@row("evaluate", 1, 5, "episodes", "random play")
def _(n):
    env = gym.make(CAR)
    return partial(holler.evaluate, learned("Sarsa", 100), env, n), partial(play, env, 200 * n)


@row("collect", 100, 1000, "steps", "random play")
def _(n):
    env = gym.make(CAR)
    return partial(holler.collect, env, steps=n, seed=0), partial(play, env, n)


@row("value_iteration", 16, 400, "states", "reading P, and 1,000 sweeps with scipy.sparse")
def _(n):
    env = lake(n)

    def sweeps():
        table = env.unwrapped.P
        moves = [(4 * s + a, *move) for s in table for a in range(4) for move in table[s][a]]
        pair, chance, after, reward, ends = map(np.array, zip(*moves, strict=True))
        onward = sparse.csr_array((0.99 * chance * ~ends, (pair, after)))
        paid, values = np.bincount(pair, chance * reward), np.zeros(len(table))
        for _ in range(1000):
            values = (paid + onward @ values).reshape(-1, 4).max(axis=1)

    return partial(holler.value_iteration, env), sweeps


# Models and controllers

LAG = "SciPy's fit of one lag at ten dead times"


@row("Model.fit", 600, 1200, "rows", LAG)
def _(n):
    return partial(holler.Model(seed=0).fit, rig_log(n)), partial(fit_lag, rig(n))


@row("Model.fit, whole states", 200, 1000, "steps", "scikit-learn's MLP")
def _(n):
    return partial(holler.Model(seed=0).fit, poles(n)), partial(fit_network, poles(n))


def free_run(method, n):
    moves = rig(n)[["OP"] * (4 if method == "uncertainty" else 1)].to_numpy()
    return partial(getattr(model(), method), rig_log(n)), partial(
        signal.dlsim, ([1], [1, -0.9], 1), moves.ravel()[: 4 * n]
    )


for method in "simulate", "uncertainty", "score":
    row(f"Model.{method}", 200, 1200, "rows", "scipy.signal.dlsim")(partial(free_run, method))


@row("Model.equations", 1, 10, "calls", "SciPy's poles and zeros of as many")
def _(n):
    zpk = partial(signal.tf2zpk, [1, 2], [1, 2, 3])
    return lambda: [model().equations() for _ in range(n)], lambda: [zpk() for _ in range(n)]


@row("Model.as_env", 20, 200, "steps", "Gymnasium's Pendulum")
def _(n):
    return lambda: play(model().as_env(), n), lambda: play(gym.make("Pendulum-v1"), n)


@row("Controller", 600, 1200, "rows", LAG, warm=False)
def _(n):
    return partial(controller.__wrapped__, n), partial(fit_lag, rig(n))


@row("Controller.step", 10, 100, "steps", "SciPy's bounded least squares for ten moves")
def _(n):
    step, problem = controller(1200).step, (np.tri(40, 10), np.ones(40), (0, 1))
    return (
        lambda: [step({"PV": 44.0}) for _ in range(n)],
        lambda: [optimize.lsq_linear(*problem) for _ in range(n)],
    )


@row("Controller.export", 600, 1200, "rows", "printing and writing as many numbers", 1)
def _(n):
    controller(n).export("rig.c")
    return partial(controller(n).export, "rig.c"), print_numbers("rig.c")


stored("Controller", controller, 600, 1200, "rows")
stored("Model", lambda n: controller(n).model, 600, 1200, "rows")


# Logs and metrics


@row("read_log", 1000, 50_000, "rows", "pandas.read_csv")
def _(n):
    return partial(holler.read_log, rig_file(n), action="OP"), partial(pd.read_csv, rig_file(n))


@row("Transitions", 100, 20_000, "steps", "a DataFrame of the same arrays")
def _(n):
    arrays = arrays_of(n)
    return lambda: holler.Transitions(*arrays).episodes, lambda: pd.DataFrame(
        np.asarray_chkfinite(np.column_stack(arrays))
    )


@row("Transitions.to_frame", 100, 20_000, "steps", "a DataFrame of the same columns")
def _(n):
    frame = swings(n).to_frame()
    return swings(n).to_frame, partial(pd.DataFrame, {k: v.to_numpy() for k, v in frame.items()})


@row("Transitions.plot", 100, 20_000, "steps", "plain Matplotlib")
def _(n):
    columns = np.column_stack(arrays_of(n)[1:]).T
    return lambda: swings(n).plot().savefig("log.png", dpi=150), partial(plot, columns)


NEIGHBOURS = "ten rounds of SciPy's 10 nearest, on up to 5,000"


@row("Holler.fit", 200, 2000, "steps", NEIGHBOURS)
def _(n):
    return partial(holler.Holler().fit, poles(n)), neighbours(poles(n))


@row("Holler.fit_per_action", 200, 2000, "steps", f"{NEIGHBOURS}, for each action")
def _(n):
    each = [neighbours(poles(n)[poles(n).actions == action]) for action in (0, 1)]
    return partial(holler.Holler().fit_per_action, poles(n)), lambda: [call() for call in each]


UPDATES = "a rank-one update in NumPy for each triplet"


@row("Holler.fit, the paper's", 30, 60, "steps", UPDATES)
def _(n):
    paper = holler.Holler(recipe="paper").fit(poles(n))
    return partial(paper.fit, poles(n)), updates(paper.n_triplets_)


@row("LogDetMetric.fit", 100, 1000, "triplets", UPDATES)
def _(n):
    return partial(holler.LogDetMetric().fit, RNG.random((n, 3, 4))), updates(n)


@row("LogDetMetric.predict", 100, 20_000, "triplets", "the same in NumPy")
def _(n):
    triplets = RNG.random((n, 3, 4))
    fitted = holler.LogDetMetric().fit(triplets[:50])
    return partial(fitted.predict, triplets), lambda: np.sign(
        np.diff(np.linalg.norm((triplets[:, 1:] - triplets[:, :1]) @ fitted.components_.T, axis=2))
    )


@row("metric.relevance", 200, 2000, "steps", "scikit-learn's mutual information, on up to 3,000")
def _(n):
    log = poles(n)[:3000]
    return partial(holler.metric.relevance, poles(n)), lambda: [
        mutual_info_regression(log.observations, change) for change in log.changes.T
    ]


@row("Holler.transform", 100, 20_000, "rows", "scikit-learn's PCA")
def _(n):
    from sklearn.decomposition import PCA

    rows = RNG.random((n, 4))
    return partial(metric().transform, rows), partial(PCA().fit(rows).transform, rows)


@row("Holler.pair_distance", 100, 20_000, "pairs", "scikit-learn's paired distances")
def _(n):
    from sklearn.metrics.pairwise import paired_euclidean_distances as distances

    pairs, g = RNG.random((n, 2, 4)), metric().components_.T
    return partial(metric().pair_distance, pairs), lambda: distances(*pairs.swapaxes(0, 1) @ g)


@row("Holler.get_metric", 10, 100, "calls", "SciPy's mahalanobis")
def _(n):
    from scipy.spatial.distance import mahalanobis

    pairs, w = RNG.random((n, 2, 4)), metric().get_mahalanobis_matrix()
    return (
        lambda: [*itertools.starmap(metric().get_metric(), pairs)],
        lambda: [mahalanobis(*pair, w) for pair in pairs],
    )


stored("Holler", metric, 200, 2000, "steps", growth=1)


# Look-up

SCIPY = 100, 20_000, "points", "SciPy's KDTree"


@row("KDTree", *SCIPY, 12)
def _(n):
    points = RNG.normal(size=(n, 5))
    return partial(holler.KDTree, points), partial(KDTree, points)


@row("KDTree.add", *SCIPY[:3], "SciPy's KDTree, built once", 12)
def _(n):
    points = RNG.normal(size=(n, 5))
    return lambda: holler.KDTree(points[:0]).add(points), partial(KDTree, points)


def search(method, argument, n):
    points, queries = RNG.normal(size=(n, 5)), RNG.normal(size=(200, 5))
    trees = holler.KDTree(points), KDTree(points)
    return [partial(getattr(tree, method), queries, argument) for tree in trees]


row("KDTree.query", *SCIPY, 2)(partial(search, "query", 10))
row("KDTree.query_ball_point", *SCIPY)(partial(search, "query_ball_point", 0.5))


@row("CaseBase.retain", *SCIPY[:2], "cases", "a dict")
def _(n):
    states, values = cases(n)[0], np.ones(n)
    return lambda: holler.CaseBase(3).retain(states, values), lambda: dict(
        zip(map(tuple, states.tolist()), values.tolist(), strict=True)
    )


@row("CaseBase.lookup", *SCIPY[:2], "cases", "a dict")
def _(n):
    states, base = cases(n)
    table = dict.fromkeys(map(tuple, states.tolist()))
    return partial(base.lookup, states), lambda: [*map(table.get, map(tuple, states.tolist()))]


@row("CaseBase.nearest", *SCIPY[:2], "cases", "SciPy's KDTree", 2)
def _(n):
    (states, base), queries = cases(n), RNG.integers(0, 1000, (200, 3))
    return partial(base.nearest, queries, 4), partial(KDTree(states).query, queries, 4, p=1)


# Environments


def single(name, n):
    twin = name.removeprefix("holler/")
    peer = twin if twin in gym.registry else "CartPole-v1"
    return lambda: play(gym.make(name), n), lambda: play(gym.make(peer), n)


for name in [name for name in gym.registry if name.startswith("holler/")]:
    row(name, 10, 200, "steps", "Gymnasium's twin, or its CartPole")(partial(single, name))


def vector(method, n):
    ours, theirs = (gym.make_vec(name, n) for name in ("holler/CartPole-v1", "CartPole-v1"))
    ours.reset(seed=0), theirs.reset(seed=0)
    actions = RNG.integers(2, size=(10, n))
    call = (lambda rows: [*map(ours.step, rows)]) if method == "step" else getattr(ours, method)
    return partial(call, actions), lambda: [*map(theirs.step, actions)]


for method in "step", "rollout", "advance":
    row(f"make_vec: {method}", 8, 4096, "copies", "Gymnasium's vector")(partial(vector, method))


@row("env.render", 1, 3, "frames", "painting and copying a frame of that size")
def _(n):
    env, paper = gym.make("holler/CartPole-v1", render_mode="rgb_array"), (250, 250, 240)
    env.reset(seed=0)
    return (
        lambda: [env.render() for _ in range(n)],
        lambda: [np.full((400, 600, 3), paper, np.uint8).copy() for _ in range(n)],
    )


@row("Messy", 10, 200, "steps", "Gymnasium's NormalizeObservation")
def _(n):
    wrappers = holler.envs.Messy, gym.wrappers.NormalizeObservation
    return [partial(play, wrap(gym.make(CAR)), n) for wrap in wrappers]


# Experiments and commands

LAUNCHER = """import os, subprocess, sys
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, used = os.wait4(child.pid, 0)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
sys.exit(status > 0)"""
FOLDERS = (f"out-{n}" for n in itertools.count())
TRIAL = {"episodes": 100, "tasks": ["holler/MountainCar2D-v0"], "agents": ["Sarsa"]}


def python(code, *args):
    """Run in a new interpreter, from a small one: a child's peak memory starts at its parent's."""
    command = [sys.executable, "-S", "-c", LAUNCHER, sys.executable, "-c", code, *map(str, args)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return Spent(*map(float, done.stdout.split()))


def trials(n):
    for seed in range(n):
        holler.Sarsa(TRIAL["tasks"][0], seed=seed).learn(episodes=100)


@cache
def folder_of(n):
    with Path(os.devnull).open("w") as nowhere, redirect_stderr(nowhere):
        return experiments.run(TRIAL, next(FOLDERS), trials=n, jobs=1).folder


@row("experiments.load", 2, 20, "trials", "reading and hashing the files, and a DataFrame")
def _(n):
    files, table = read(*folder_of(n).glob("trials/*")), experiments.load(folder_of(n)).episodes
    columns = {name: column.to_numpy() for name, column in table.items()}
    return lambda: experiments.load(folder_of(n)).episodes, lambda: (files(), pd.DataFrame(columns))


def tables_and_plot(n):
    table = experiments.load(folder_of(n)).episodes
    table.to_csv("floor.csv")
    plot([table.groupby("episode")["return"].mean()], "floor.svg")


@row("experiments.write_report", 2, 20, "trials", "loading, pandas' CSV and one plain figure")
def _(n):
    return partial(experiments.write_report, folder_of(n)), partial(tables_and_plot, n)


@cache
def importing(libraries):
    return python(f"import {libraries}").seconds


def command(name, small, large, unit, libraries):
    """A set-up gives the arguments, and the same work in Python. Its imports count too."""

    def wrap(set_up):
        @functools.wraps(set_up)
        def both(n):
            args, work = set_up(n)
            out = ["--out", next(FOLDERS)] * (name not in ("report", "--help"))

            def floor():
                start = time.process_time()
                work()
                return Spent(time.process_time() - start + importing(libraries), 0)

            return partial(python, "from holler.cli import main; main()", name, *args, *out), floor

        floor = f"the same work in a script that imports {libraries}"
        return row(f"holler {name}", small, large, unit, floor, warm=False)(both)

    return wrap


DRAWING = "gymnasium, matplotlib.figure"
FITTING = f"{DRAWING}, pandas, sklearn.base"


@command("--help", 1, 1, "times", "gymnasium, click")
def _(n):
    return [], lambda: None


@command("train", 0, 25, "steps", f"{DRAWING}, sklearn.base")
def _(n):
    def work():
        holler.evaluate(new("Agent", CAR).learn(n), CAR, 10 + 55 * bool(n))
        for _ in range(4):
            plot([range(9)], "floor.svg")

    return [CAR, "--steps", n, "--seed", SEED, "--eval-episodes", 10], work


def from_file(fit, n, *args):
    def work():
        fit(holler.read_log(rig_file(n), action="OP"))
        for _ in range(2):
            plot(rig(n).to_numpy().T[1:])

    return [rig_file(n), "--action", "OP", *args], work


command("metric", 600, 1200, "rows", FITTING)(
    partial(from_file, lambda log: holler.Holler().fit(log))
)
command("model", 600, 1200, "rows", FITTING)(
    partial(from_file, lambda log: holler.Model().fit(log))
)


@command("control", 600, 1200, "rows", FITTING)
def _(n):
    return from_file(lambda log: holler.Controller(log, {"PV": 45}), n, "--target", "PV=45")


@command("run", 2, 20, "trials", DRAWING)
def _(n):
    Path("run.toml").write_text("\n".join(f"{k} = {json.dumps(v)}" for k, v in TRIAL.items()))
    folder_of(n)
    return ["run.toml", "--trials", n, "--jobs", 1], lambda: (trials(n), tables_and_plot(n))


@command("reproduce", 1, 1, "trials", f"{DRAWING}, scipy.sparse.csgraph")
def _(n):
    (cell,) = (c for c in Experiment.of_papers(["baby-toy"], n, 0).cells if c.agent == "capi")

    def work():
        for index in range(n):
            run_trial(cell.setup, index)
        for _ in range(2):
            plot([range(9)], "floor.svg")

    return ["baby-toy", "--agent", "capi", "--trials", n, "--jobs", 1], work


@command("report", 2, 20, "trials", DRAWING)
def _(n):
    return [folder_of(n), "--format", "svg"], partial(tables_and_plot, n)
