"""The metric learners: beside a plain loop and MLKR, on a large log, and among junk columns."""

import math
import pickle
import subprocess
import time
import tracemalloc
from itertools import product

import numpy as np

from benchmarks.harness import ROOT, Entry, Venv, compare, report

METRIC_LEARN = Venv("metric-learn", "metric-learn==0.7.0 scikit-learn==1.7.2")
MLKR_ITERATIONS = 30
TASKS = ("MountainCar-v0", "CartPole-v1", "Acrobot-v1", "Pendulum-v1")


def plain_loop(triplets, eta=0.05):
    """Algorithm 3 as one would first write it: a rank-two update of W for each triplet."""
    w = np.eye(triplets.shape[2])
    for anchor, closer, farther in triplets:
        u, z = anchor - closer, anchor - farther
        wu, wz = w @ u, w @ z
        p, q, r = u @ wu, z @ wz, u @ wz
        if (loss := p - q + 1) <= 0:
            continue
        area = p * q - r * r
        slope = 2 * area - p + q
        divisor = slope + math.sqrt(max(slope**2 + 4 * area * loss, 0))
        step = min(eta, 2 * loss / divisor) if divisor > 0 else eta
        change = (1 - step * q) * np.outer(wu, wu) - (1 + step * p) * np.outer(wz, wz)
        change += step * r * (np.outer(wu, wz) + np.outer(wz, wu))
        w -= step / (1 + step * (p - q) - step**2 * area) * change
    return w


def ordered_triplets(count, dim, wrong, seed):
    """Gaussian triplets in the order of a hidden metric, with a share of them reversed."""
    rng = np.random.default_rng(seed)
    triplets = rng.normal(size=(count, 3, dim))
    gaps = np.linalg.norm((triplets[:, :1] - triplets[:, 1:]) * np.geomspace(2, 0.2, dim), axis=2)
    swap = (gaps[:, 0] > gaps[:, 1]) ^ (rng.random(count) < wrong)
    triplets[swap] = triplets[swap][:, [0, 2, 1]]
    return triplets


def paper_triplets(task):
    import holler
    from holler.metric import paper

    log = holler.collect(task, episodes=1, seed=0)
    return log.observations[np.vstack(list(paper.triplets(log.changes, log.actions, 10)))]


def update():
    from holler import LogDetMetric

    for name, triplets, target in (
        ("the paper's triplets, 2D car", paper_triplets("holler/MountainCar2D-v0"), 5),
        ("the paper's triplets, 4D car", paper_triplets("holler/MountainCar4D-v0"), 5),
        ("Gaussian, in random order, d = 4", ordered_triplets(10_000, 4, 0.5, 0), 5),
        ("Gaussian, a tenth reversed, d = 4", ordered_triplets(10_000, 4, 0.1, 0), 5),
        ("Gaussian, none reversed, d = 10", ordered_triplets(10_000, 10, 0.0, 0), 5),
    ):
        ours, theirs = LogDetMetric().fit(triplets).get_mahalanobis_matrix(), plain_loop(triplets)
        np.testing.assert_allclose(ours, theirs, atol=1e-9 * np.abs(theirs).max())
        count = len(triplets)
        compare(
            f"LogDetMetric: {name}",
            Entry("holler", lambda t: lambda: LogDetMetric().fit(t), triplets, count=count),
            Entry("loop", lambda t: lambda: plain_loop(t), triplets, count=count),
            unit="triplet",
            target=target,
        )


def decay():
    from holler import LogDetMetric

    fresh = ordered_triplets(20_000, 6, 0.0, 100)
    for wrong in (0.0, 0.2):
        for rate in (0.0, 0.01, 1.0):
            fits = (
                LogDetMetric(decay=rate).fit(ordered_triplets(10_000, 6, wrong, seed))
                for seed in range(10)
            )
            misses = 100 * (1 - np.mean([metric.score(fresh) for metric in fits]))
            report(f"new triplets misjudged: {wrong:.0%} reversed, decay={rate:g}", misses, "%")


def random_log(task, steps, seed, **mess):
    import gymnasium as gym

    import holler

    env = holler.envs.Messy(gym.make(f"holler/{task}"), seed=seed, **mess)
    return holler.collect(env, steps=steps, seed=seed), env.real


def junk():
    from holler import Holler

    for task in TASKS:
        right = 0
        for seed in range(100, 120):
            log, real = random_log(task, 2000, seed, junk=12)
            right += np.array_equal(Holler().fit(log).feature_importances_ > 0, real)
        report(f"just the 12 junk columns dropped: {task}", right, "of 20", at_least=19)


def heavy_tails():
    from holler import Holler, Transitions, collect

    draws = {
        "Student's t(2)": lambda rng, size: rng.standard_t(2, size),
        "Cauchy": lambda rng, size: rng.standard_cauchy(size),
        "spikes": lambda rng, size: rng.normal(0, np.where(rng.random(size) < 0.005, 100, 1)),
    }
    for task, (name, draw) in product(TASKS, draws.items()):
        right = 0
        for seed in range(100, 120):
            log = collect(f"holler/{task}", steps=2000, seed=seed)
            spare = draw(np.random.default_rng(seed), (2001, 6))
            sides = np.c_[log.observations, spare[:-1]], np.c_[log.next_observations, spare[1:]]
            metric = Holler().fit(
                Transitions(sides[0], log.actions, sides[1], log.rewards, log.terminated)
            )
            right += list(metric.dropped_) == list(range(sides[0].shape[1]))[-6:]
        report(f"just the 6 columns of {name} dropped: {task}", right, "of 20", at_least=19)


def large():
    from holler import Holler, Transitions, collect

    cart = collect("holler/CartPole-v1", steps=1_000_000, seed=0)
    spare = np.random.default_rng(0).normal(size=(len(cart) + 1, 16))
    spare[:, :8] = spare[:, :8].cumsum(axis=0)
    sides = (
        np.hstack([cart.observations, spare[:-1]]),
        np.hstack([cart.next_observations, spare[1:]]),
    )
    log = Transitions(sides[0], cart.actions, sides[1], cart.rewards, cart.terminated)
    tracemalloc.start()
    start = time.process_time()
    metric = Holler().fit(log)
    report("a million rows by 20 columns", time.process_time() - start, "s", at_most=60)
    peak = tracemalloc.get_traced_memory()[1] + 2 * log.observations.nbytes
    tracemalloc.stop()
    report("    peak memory, with the log", peak / 1e6, "MB", at_most=1000)
    assert list(metric.dropped_) == list(range(4, 20))


def fit_mlkr():
    """Run in metric-learn's environment. MLKR takes one target, so each gets a metric."""
    import sys

    from metric_learn import MLKR

    inputs, targets = map(np.array, pickle.load(sys.stdin.buffer))
    start = time.process_time()
    learner = MLKR(init="identity", max_iter=MLKR_ITERATIONS)
    matrices = [learner.fit(inputs, target).get_mahalanobis_matrix() for target in targets.T]
    seconds = (time.process_time() - start) / len(matrices)
    pickle.dump((np.array(matrices).tolist(), seconds), sys.stdout.buffer)


def next_state_errors(w, train, test, columns):
    """Each column's error from five same-action neighbours, as a share of its change's variance."""
    from sklearn.neighbors import KNeighborsRegressor

    scales = train.observations.std(axis=0) + 1e-300
    values, axes = np.linalg.eigh(w * np.outer(scales, scales))
    factor = axes * np.sqrt(np.maximum(values, 0)) / scales[:, None]
    misses = test.changes[:, columns]
    for action in np.unique(test.actions):
        known, asked = train.actions == action, test.actions == action
        model = KNeighborsRegressor(5)
        model.fit(train.observations[known] @ factor, train.changes[known][:, columns])
        misses[asked] -= model.predict(test.observations[asked] @ factor)
    return np.mean(misses**2, axis=0) / train.changes[:, columns].var(axis=0)


def mlkr(task, **mess):
    from holler import Holler

    log, real = random_log(task, 10_000, 0, **mess)
    train, test = log[:5000], log[5000:]
    start = time.process_time()
    ours = Holler().fit(train).get_mahalanobis_matrix()
    seconds = time.process_time() - start

    scales = train.observations.std(axis=0)
    scales[np.ptp(train.observations, axis=0) == 0] = np.inf
    indicators = train.actions[:, None] == np.unique(train.actions)
    inputs = np.hstack([(train.observations - train.observations[0]) / scales, indicators])
    targets = train.changes[:, real] / train.changes[:, real].std(axis=0)
    command = [
        METRIC_LEARN.python(),
        "-Wignore",
        "-c",
        "import benchmarks.metric as m; m.fit_mlkr()",
    ]
    problem = pickle.dumps((inputs.tolist(), targets.tolist()))
    answer = subprocess.run(command, input=problem, stdout=subprocess.PIPE, check=True, cwd=ROOT)
    matrices, peer_seconds = pickle.loads(answer.stdout)
    theirs = np.array(matrices)[:, : len(scales), : len(scales)] / np.outer(scales, scales)

    def errors(w):
        return next_state_errors(w, train, test, real)

    print(f"{task}, {mess}: held-out error")
    report("    standardised", errors(np.diag(scales**-2)).mean())
    report("    MLKR, a metric for each column", np.diag([errors(w) for w in theirs]).mean())
    report("    MLKR, those added into one", summed := errors(theirs.sum(axis=0)).mean())
    report("    Holler", errors(ours).mean(), at_most=summed)
    work = f"    speed: {seconds:.2f} s, against {peer_seconds:.0f} s for one MLKR fit"
    report(work, peer_seconds / seconds, "×", at_least=50)


def main():
    update()
    decay()
    junk()
    heavy_tails()
    large()
    mlkr("MountainCar-v0", junk=4)
    mlkr("CartPole-v1", junk=0, mix=True)
