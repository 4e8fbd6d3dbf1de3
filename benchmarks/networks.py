"""Fitting a network of the model, and imagining steps, against the same under ``jax.jit``.

JAX runs each whole job as one compiled ``scan`` in float32. Its compilation is not timed, and its
random draws are made beforehand. Ours is timed on each set of vector instructions from AVX2 up.
JAX always has the widest: ``--xla_cpu_max_isa=AVX2`` does not slow its products.
Then the same work, and a whole plan, are timed on two threads against one.
"""

import os
import time
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from benchmarks.harness import Entry, Venv, compare

PEERS = Venv("jax", "jax==0.10.2")

ROWS, STEPS, BATCH, RATE, DECAY, SPARSITY = 4096, 300, 128, 3e-3, 0.06, 0.003
MEMBERS, ROLLOUTS, LENGTH, CALLS = 4, 256, 16, 20
IMAGINED = CALLS * ROLLOUTS * LENGTH
UNIT, NOISE, EDGE, MOST = 0.1, 0.6, 3.0, 5.0


class Size(NamedTuple):
    variables: int
    amounts: int
    model: int  # units in each hidden layer
    policy: int


SIZES = {"Pendulum's": Size(3, 1, 64, 32), "HalfCheetah's": Size(17, 6, 128, 64)}


def layers(inputs, hidden, outputs, seed):
    """The first, second, last and linear weights. All but the linear end with a row of biases."""
    rng = np.random.default_rng(seed)
    shapes = (inputs + 1, hidden), (hidden + 1, hidden), (hidden + 1, outputs), (inputs, outputs)
    return [rng.normal(0, 0.7 * shape[0] ** -0.5, shape).astype("f") for shape in shapes]


def member(size, seed):
    return layers(size.variables + size.amounts, size.model, 2 * size.variables, seed)


def actor(size):
    return layers(size.variables, size.policy, 2 * size.amounts, MEMBERS)


def examples(size):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(ROWS, size.variables + size.amounts)).astype("f")
    y = np.sin(x[:, : size.variables] + x[:, -1:])
    return x, y, rng.integers(ROWS, size=(STEPS, BATCH), dtype=np.int32)


def starts(size):
    return np.random.default_rng(0).normal(size=(ROLLOUTS, size.variables)).astype("f")


def network(weights, isa):
    from holler.model._networks import Network

    with patch.dict(os.environ, HOLLER_ISA=isa):
        made = Network(len(weights[3]), *weights[1].shape[1:], weights[3].shape[1])
    for layer, values in zip(made.layers, weights, strict=True):
        layer[:] = values
    return made


def our_fit(size, isa, members=1):
    from holler.model._networks import Likelihood, Optimiser, learn_together

    data, first = examples(size), member(size, 0)
    loss = Likelihood([0] * size.variables)

    def fit():
        fitted = [network(first, isa) for _ in range(members)]
        learn_together([(Optimiser(each, loss, DECAY, SPARSITY), *data, RATE) for each in fitted])
        return fitted[0].layers

    return fit


def our_rollouts(size, isa):
    from holler._cores import plan_threads
    from holler.agent.planners._policy import Policy
    from holler.model._networks import FACTOR, Stepper
    from holler.model.scales import ActionScales, Scales

    one, first = np.ones(size.variables), starts(size)
    scales = Scales(*np.outer([0, 1, -EDGE, EDGE, UNIT, -MOST, MOST, 0, 0], one))
    table = np.outer([0, UNIT, 1, NOISE, -EDGE, EDGE, -MOST, MOST, 0], one).astype("f")
    members = [network(member(size, seed), isa) for seed in range(MEMBERS)]
    model = Stepper(members, None, np.zeros(0, FACTOR), table)
    actions = ActionScales(np.zeros(size.amounts), np.ones(size.amounts))
    policy = Policy(network(actor(size), isa), scales, actions)

    def imagine():
        for seed in range(CALLS):
            rollouts = policy.imagine(model, first, first, LENGTH, 1, seed, threads=plan_threads())
        return rollouts

    return imagine


def our_plan(size):
    """A plan that goes on from an earlier one, as most do."""
    from holler import Transitions
    from holler.agent.planners.policy import PolicyPlanner
    from holler.model.scales import ActionScales

    x, y, _ = examples(size)
    before, actions = np.split(x.astype(float), [size.variables], axis=1)
    log = Transitions(before, actions, before + UNIT * y, -np.square(before).mean(axis=1))
    planner = PolicyPlanner(ActionScales(np.zeros(size.amounts), np.full(size.amounts, 4)), 200, 0)
    last = planner.plan(log[:1000])
    return lambda: planner.plan(log, last).learner.policy.network.weights


def jax_network(weights, x):
    import jax.numpy as jnp

    def rectify(x):
        t = jnp.clip(0.4 * x, -1, 1)
        return x * (0.5 + t * (0.75 - 0.25 * t * t))

    (first, a), (second, b), (last, c), linear = weights
    outputs = rectify(rectify(x @ first + a) @ second + b) @ last + c + x @ linear
    return jnp.split(outputs, 2, axis=-1)


def biases_apart(weights):
    return (*((layer[:-1], layer[-1]) for layer in weights[:3]), weights[3])


def jax_fit(size):
    import jax
    import jax.numpy as jnp

    def loss(weights, x, y):
        means, widths = jax_network(weights, x)
        spreads = jnp.exp(jnp.minimum(widths, 1.5))
        z = jnp.clip((means - y) / (0.003 + spreads), -6, 6)
        narrow = jnp.where((widths > 1.5) & (z * z > 1), 0, spreads * (1 - z * z))
        z, narrow = jax.lax.stop_gradient((z, narrow))  # the weighted likelihood's slopes
        lengths = (jnp.sqrt(1e-6 + (w * w).sum(axis=1)).sum() for w in (weights[0][0], weights[3]))
        return (z * means + narrow * widths).sum() + SPARSITY * BATCH * sum(lengths)

    @jax.jit
    def fit(weights, x, y, batches):
        def step(state, chosen):
            weights, mean, square, count = state
            gradient = jax.grad(loss)(weights, x[chosen], y[chosen])
            mean = jax.tree.map(lambda m, g: m + 0.1 * (g - m), mean, gradient)
            square = jax.tree.map(lambda s, g: s + 0.01 * (g * g - s), square, gradient)
            rate, keep = RATE * jnp.sqrt(1 - 0.99**count), 1 - RATE * DECAY
            weights = jax.tree.map(
                lambda w, m, s: keep * (w - rate * m * jax.lax.rsqrt(s + 1e-12)),
                *(weights, mean, square),
            )
            return (weights, mean, square, count + 1), None

        zeros = jax.tree.map(jnp.zeros_like, weights)
        return jax.lax.scan(step, (weights, zeros, zeros, 1.0), batches)[0][0]

    arguments = jax.device_put((biases_apart(member(size, 0)), *examples(size)))
    return lambda: jax.block_until_ready(fit(*arguments))


def jax_rollouts(size):
    import jax
    import jax.numpy as jnp

    def changes(members, inputs, draws):
        means, widths = jax.vmap(jax_network)(members, inputs)
        spreads = 0.003 + jnp.exp(jnp.minimum(widths, 1.5))
        return jnp.clip(means + NOISE * spreads * draws, -MOST, MOST)

    @jax.jit
    def imagine(policy, members, others, first, noises):
        def step(states, noise):
            z, draws = noise
            means, raw = jax_network(policy, states)
            widths = -1.4 + 1.4 * raw / (1 + abs(raw))
            choices, logs = means + jnp.exp(widths) * z, -(z * z / 2 + widths).sum(axis=-1)
            features = jnp.clip(choices, -1, 1)
            inputs = jnp.concatenate([states, features], axis=-1)
            change = changes(members, inputs, draws)
            doubt = jnp.sqrt(((changes(others, inputs, draws) - change) ** 2).mean(axis=-1))
            free = states + UNIT * change
            after = jnp.clip(free, -EDGE, EDGE)
            outcomes = jnp.concatenate([after, features, change], axis=-1)
            return after, (after, choices, logs, outcomes, abs(free - after).sum(axis=-1), doubt)

        return jax.lax.scan(step, first, noises)[1]

    def stacked(shift):
        each = [biases_apart(member(size, (i + shift) % MEMBERS)) for i in range(MEMBERS)]
        return jax.tree.map(lambda *parts: np.stack(parts), *each)

    rng, blocks = np.random.default_rng(0), (MEMBERS, ROLLOUTS // MEMBERS)
    noises = [
        rng.standard_normal((LENGTH, *blocks, n), "f") for n in (size.amounts, size.variables)
    ]
    first = starts(size).reshape(*blocks, -1)
    arguments = jax.device_put((biases_apart(actor(size)), stacked(0), stacked(1), first, noises))

    def calls():
        for _ in range(CALLS):
            rollouts = jax.block_until_ready(imagine(*arguments))
        return rollouts

    return calls


def against_jax():
    sets = {}  # by the instructions that each name really gives here
    for isa in ("avx2", "avx512", "widest"):
        sets.setdefault(network(layers(1, 16, 1, 0), isa).instructions, isa)
    for name, size in SIZES.items():
        for work, ours, theirs, count, unit in (
            ("fitting", our_fit, jax_fit, STEPS, f"batch of {BATCH}"),
            ("imagining", our_rollouts, jax_rollouts, IMAGINED, "step"),
        ):
            for instructions, isa in sets.items():
                compare(
                    f"{work} at {name} size, {instructions}",
                    Entry("holler", ours, size, isa, count=count),
                    Entry("JAX", theirs, size, count=count, venv=PEERS),
                    target=2,
                    unit=unit,
                )


def threaded(threads, results, set_up, *arguments):
    work = set_up(*arguments)

    def call():
        with patch.dict(os.environ, OMP_NUM_THREADS=str(threads)):
            results[threads] = work()

    return call


def on_two_threads():
    jobs = [("a plan at HalfCheetah's size", 1.7, 1, our_plan, SIZES["HalfCheetah's"])]
    for name, size in SIZES.items():
        jobs.append((f"fitting at {name} size", None, 5, our_fit, size, "widest", MEMBERS))
        jobs.append((f"imagining at {name} size", None, 5, our_rollouts, size, "widest"))
    for work, target, rounds, *job in jobs:
        results = {}
        compare(
            f"{work}, on 2 threads",
            Entry("2 threads", threaded, 2, results, *job),
            Entry("1 thread", threaded, 1, results, *job),
            target=target,
            rounds=rounds,
            clock=time.perf_counter,
        )
        np.testing.assert_equal(results[2], results[1])


def main(rows=("jax", "threads")):
    if "jax" in rows:
        against_jax()
    if "threads" in rows:
        on_two_threads()
