"""holler.KDTree beside flannrust, napf, pykdtree and SciPy, in float64 at default settings."""

import math
import time

import numpy as np

from benchmarks.harness import Entry, Venv, compare
from benchmarks.simulators import instruction_set

PEERS = Venv("kdtree", "flannrust==0.1.0 napf==0.1.0 pykdtree==1.4.3 scipy==1.17.1")
STEPS, POINTS, K = 50_000, 100_000, 10
QUERIES = {2: 100_000, 4: 50_000, 8: 10_000}


def stream(d, order):
    """Points in the unit cube, and a radius that holds ten of them when they are spread evenly."""
    rng = np.random.default_rng(0)
    points = rng.random((STEPS, d))
    if order == "trajectory":  # a random walk that is reflected at the walls
        points = np.abs(rng.normal(0, 0.02, (STEPS, d)).cumsum(axis=0) % 2 - 1)
    unit_ball = math.pi ** (d / 2) / math.gamma(d / 2 + 1)
    return list(points), (10 / STEPS / unit_ball) ** (1 / d)


def grow_holler(d, order):
    import holler

    points, radius = stream(d, order)

    def run():
        tree = holler.KDTree(np.empty((0, d)))
        for point in points:
            tree.add(point)
            tree.query_ball_point(point, radius, return_sorted=False)

    return run


def grow_flannrust(d, order):
    import flannrust

    points, radius = stream(d, order)

    def run():
        tree, radius2 = flannrust.DynamicKDTree(d, dtype="float64", capacity=STEPS), radius**2
        for point in points:
            tree.add_points(point)
            tree.query_radius(point, radius2, sorted=False)

    return run


def tree_class(library):
    if library == "holler":
        from holler import KDTree
    elif library == "flannrust":
        from flannrust import KDTree
    elif library == "napf":
        from napf import KDT as KDTree
    elif library == "pykdtree":
        from pykdtree.kdtree import KDTree
    else:
        from scipy.spatial import KDTree
    return KDTree


def build(library, d):
    make, points = tree_class(library), np.random.default_rng(0).random((POINTS, d))
    return lambda: make(points)


def nearest(library, d, count, workers=1):
    tree, queries = build(library, d)(), np.random.default_rng(1).random((count, d))
    if workers > 1:
        return lambda: tree.query(queries, K, workers=workers)
    search = tree.knn_search if library == "napf" else tree.query
    return lambda: search(queries, K)


def nearest_copies(library, count):
    tree = tree_class(library)(np.tile([[0.0, 0.0], [1.0, 1.0]], (POINTS // 2, 1)))
    queries = np.random.default_rng(1).uniform(-1, 2, (count, 2))
    return lambda: tree.query(queries, K)


def growing():
    for order in ("random", "trajectory"):
        for d in QUERIES:
            compare(
                f"50,000 × (add, radius query), d = {d}, {order}",
                Entry("holler", grow_holler, d, order, count=STEPS),
                Entry("flannrust", grow_flannrust, d, order, count=STEPS, venv=PEERS),
                target=3,
                unit="step",
                rounds=7,
            )


def batched():
    for d, count in QUERIES.items():
        peers = ("flannrust", "napf", "pykdtree", "SciPy")
        compare(
            f"10 nearest of 100,000, batched, d = {d}",
            Entry("holler", nearest, "holler", d, count, count=count),
            *(Entry(name, nearest, name, d, count, count=count, venv=PEERS) for name in peers),
            target=3,
            unit="query",
            rounds=5,
        )


def duplicated():
    compare(
        "10 nearest of 100,000 copies of two points",
        Entry("holler", nearest_copies, "holler", 20_000, count=20_000),
        Entry("SciPy", nearest_copies, "SciPy", 200, count=200, venv=PEERS),
        unit="query",
    )


def building():
    for d in QUERIES:
        compare(
            f"build from 100,000 points, d = {d}",
            Entry("holler", build, "holler", d),
            Entry("pykdtree", build, "pykdtree", d, venv=PEERS),
            target=1,
            unit="build",
            rounds=15,
        )


def threaded():
    for d, count in QUERIES.items():
        compare(
            f"10 nearest of 100,000 on 2 threads, d = {d}",
            Entry("2 threads", nearest, "holler", d, 2 * count, 2, count=2 * count),
            Entry("1 thread", nearest, "holler", d, 2 * count, count=2 * count),
            target=1.7,
            unit="query",
            rounds=15,
            clock=time.perf_counter,
        )


def main():
    print(f"instruction set: {instruction_set()}")
    growing()
    batched()
    duplicated()
    building()
    threaded()
