"""CAPI: steps and time to converge, beside Q-learning, and its returns on Gymnasium's tasks."""

import resource
import statistics
import sys
import time

import gymnasium as gym
import numpy as np

import holler
from benchmarks.harness import Entry, compare, report
from holler.experiments.papers.convergence import measure

SEEDS = range(10)


def make_env(size, seed, slip=0):
    """A maze of this size, or Baby Toy for None."""
    if size is None:
        return gym.make("holler/BabyToy-v0")
    return gym.make("holler/Maze-v0", size=size, layout_seed=seed, slip=slip)


def steps_to_converge(kind, size, seed, every, slip=0, **args):
    env = make_env(size, seed, slip)
    agent = kind(env, seed=seed, **args)
    while not measure(agent, env)["converged"]:
        agent.learn(max(every, agent.steps // 20))
    return agent.steps


def training(kind, size, steps, args):
    """Build an agent for each seed, and run it to where it converged, with no measuring."""
    runs = [(make_env(size, seed), seed, count) for seed, count in enumerate(steps)]
    return lambda: [kind(env, seed=seed, **args).learn(count).steps for env, seed, count in runs]


def largest_maze():
    seconds = []
    for seed in SEEDS[:3]:
        steps = steps_to_converge(holler.CAPI, 200, seed, every=25_000)
        start = time.process_time()
        holler.CAPI(make_env(200, seed), seed=seed).learn(steps)
        seconds.append(time.process_time() - start)
        report(f"200×200, seed {seed}: steps to converge", steps / 1000, "thousand")
    report("200×200: the slowest time to converge", max(seconds), "s", at_most=5)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
    report("200×200: peak memory, with value iteration", megabytes, "MB", at_most=500)


def papers_tasks():
    for name, size, most in ("20×20", 20, 400), ("50×50", 50, 5000), ("Baby Toy", None, 2000):
        ours = [steps_to_converge(holler.CAPI, size, seed, most // 20) for seed in SEEDS]
        report(f"{name}: median steps to converge", statistics.median(ours), at_most=most)
        if size == 20:
            continue
        theirs = [steps_to_converge(holler.QLearning, size, s, 15_000, gamma=1) for s in SEEDS]
        compare(
            f"{name}: time to converge",
            Entry("CAPI", training, holler.CAPI, size, ours, {}, count=len(SEEDS)),
            Entry(
                "Q-learning",
                training,
                holler.QLearning,
                size,
                theirs,
                {"gamma": 1},
                count=len(SEEDS),
            ),
            unit="trial",
            target=1,
            rounds=3 if size else 1,
        )


def slippery_maze():
    for name, kind, every, args in [
        ("CAPI", holler.CAPI, 200, {}),
        ("CAPI, online", holler.CAPI, 500, {"online": True}),
        ("CAPI, learned model", holler.CAPI, 500, {"model": "learn"}),
        ("Q-learning", holler.QLearning, 10_000, {}),
    ]:
        steps = [steps_to_converge(kind, 20, seed, every, 0.2, **args) for seed in SEEDS]
        report(
            f"20×20, slip 0.2: median steps of {name}", statistics.median(steps) / 1000, "thousand"
        )


def walled_maze(seed):
    """A map of 10 to 30 cells a side, with walls at random."""
    rng = np.random.default_rng(seed)
    size = rng.integers(10, 31)
    cells = rng.choice(list(".#*"), (size, size), p=[0.72, 0.18, 0.1])
    return with_goals(cells, cells.size, rng)


def rooms(seed):
    """3 or 4 rooms each way, of 4 to 6 cells a side. Four walls in five have a door."""
    rng = np.random.default_rng(seed)
    count, pitch = rng.integers(3, 5), rng.integers(5, 8)
    cells = rng.choice(list(".*"), (count * pitch - 1,) * 2, p=[0.92, 0.08])
    cells[pitch - 1 :: pitch] = cells[:, pitch - 1 :: pitch] = "#"
    floor = np.flatnonzero(cells != "#")
    for wall in *cells[pitch - 1 :: pitch], *cells.T[pitch - 1 :: pitch]:
        doors = pitch * np.arange(count) + rng.integers(pitch - 1, size=count)
        wall[doors[rng.random(count) < 0.8]] = "."
    return with_goals(cells, floor, rng)


def with_goals(cells, places, rng):
    """The maze with one start and three goals worth 5 to 40, among these places."""
    cells.flat[rng.choice(places, 4, replace=False)] = list("SABC")
    goals = dict(zip("ABC", rng.uniform(5, 40, 3), strict=True))
    return gym.make("holler/Maze-v0", layout=["".join(row) for row in cells], goals=goals)


def several_goals():
    for kind, make, count, wanted in (
        ("walled maps", walled_maze, 50, 48),
        ("maps of rooms", rooms, 20, 19),
    ):
        envs = [make(seed) for seed in range(100, 100 + count)]
        for name, args, least in [
            ("CAPI", {}, None),
            ("CAPI, learned model", {"model": "learn"}, None),
            ("CAPI, compiled", {"retrieval": "compiled"}, wanted),
        ]:
            rows = [measure(holler.CAPI(env, seed=0, **args).learn(10_000), env) for env in envs]
            solved = sum(row["converged"] for row in rows)
            report(f"{count} {kind}, 10,000 steps: solved by {name}", solved, at_least=least)


def gymnasiums_tasks():
    for family in "Taxi", "CliffWalking", "FrozenLake8x8":
        env = gym.make(max(name for name in gym.registry if name.startswith(f"{family}-v")))
        rows = [measure(holler.CAPI(env, seed=seed).learn(50_000), env) for seed in SEEDS[:3]]
        gap = max(abs(1 - row["return"] / row["optimal"]) for row in rows)
        report(f"{env.spec.id}, 50,000 steps: the most below optimal", 100 * gap, "%", at_most=5)


def main():
    largest_maze()  # first, so that the peak memory is its own
    papers_tasks()
    slippery_maze()
    several_goals()
    gymnasiums_tasks()
