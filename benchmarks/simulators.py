"""holler's simulators beside NumPy, gymnax, EnvPool, a bare C loop and Gymnasium."""

import ctypes
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import ROOT, Entry, Venv, compare, report

PEERS = Venv("simulators", "envpool==1.2.5 gymnax==1.1.0 jax==0.10.2")
COPIES, STEPS = 4096, 400
CAR = "MountainCar-v0"
TWINS = [CAR, "CartPole-v1", "Acrobot-v1", "Pendulum-v1"]
OTHERS = [f"MountainCar{kind}-v0" for kind in ["2D", "Noisy", "Convoluted", "Irrelevant", "4D"]]


def vector_env(name, copies=COPIES, threads=1):
    import gymnasium as gym

    import holler  # noqa: F401

    envs = gym.make_vec(name, copies, **({"threads": threads} if "holler/" in name else {}))
    envs.reset(seed=0)
    envs.action_space.seed(0)
    return envs


def instruction_set():
    return vector_env(f"holler/{CAR}", 1).instruction_set


def three_way_actions(steps=STEPS):
    return np.random.default_rng(0).integers(3, size=(steps, COPIES))


def stepping(step, actions):
    def run():
        for action in actions:
            step(action)

    return run


def vector_steps(name, copies=COPIES, steps=STEPS, threads=1):
    envs = vector_env(name, copies, threads)
    return stepping(envs.step, [envs.action_space.sample() for _ in range(steps)])


def single_steps(name, steps):
    import gymnasium as gym

    import holler  # noqa: F401

    env = gym.make(name)
    env.reset(seed=0)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(steps)]

    def run():
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    return run


def numpy_steps():
    rng = np.random.default_rng(0)
    x, v, age = rng.uniform(-0.6, -0.4, COPIES), np.zeros(COPIES), np.zeros(COPIES, np.int32)

    def step(actions):
        np.clip(v + (actions - 1) * 0.001 - 0.0025 * np.cos(3 * x), -0.07, 0.07, out=v)
        np.clip(x + v, -1.2, 0.6, out=x)
        v[x <= -1.2] = 0
        np.add(age, 1, out=age)
        terminated, truncated = x >= 0.5, age >= 200
        if (ended := np.flatnonzero(terminated | truncated)).size:
            x[ended], v[ended], age[ended] = rng.uniform(-0.6, -0.4, ended.size), 0, 0
        obs = np.empty((COPIES, 2), np.float32)
        obs[:, 0], obs[:, 1] = x, v
        return obs, np.full(COPIES, -1.0), terminated, truncated

    return stepping(step, list(three_way_actions()))


def gymnax_scan():
    """In its default float32, and keeping only each step's rewards."""
    if hasattr(os, "sched_setaffinity"):  # XLA starts a thread for each processor that it sees
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    import gymnax
    import jax

    env, params = gymnax.make(CAR)
    keys = jax.random.split(jax.random.key(0), COPIES)
    _, start = jax.vmap(env.reset, (0, None))(keys, params)

    def step(state, given):
        keys = jax.random.split(given[0], COPIES)
        _, state, reward, *_ = jax.vmap(env.step, (0, 0, 0, None))(keys, state, given[1], params)
        return state, reward

    given = jax.random.split(jax.random.key(1), STEPS), jax.numpy.asarray(three_way_actions())
    scan = jax.jit(lambda state, given: jax.lax.scan(step, state, given))
    return lambda: jax.block_until_ready(scan(start, given))


def envpool_steps(steps):
    import envpool

    envs = envpool.make(CAR, env_type="gymnasium", num_envs=COPIES, num_threads=1)
    envs.reset()
    return stepping(envs.step, list(three_way_actions(steps).astype(np.int32)))


def rollout(method):
    call, actions = getattr(vector_env(f"holler/{CAR}"), method), three_way_actions()
    return lambda: call(actions)


def compiled(name):
    """The function `run` of a bare loop in this folder, built for this processor."""
    library = ROOT / "build" / f"{name}.so"
    library.parent.mkdir(exist_ok=True)
    flags = (
        "-O3 -ffinite-math-only -fno-signed-zeros -fno-trapping-math -fno-tree-pre -march=native"
    )
    # The loop gets vectors as wide as holler's.
    flags += {"avx2": " -mno-avx512f", "avx512": " -mprefer-vector-width=512"}.get(
        instruction_set(), ""
    )
    command = shlex.split(f"{os.environ.get('CC', 'cc')} {flags} -shared -fPIC -o")
    subprocess.run([*command, library, Path(__file__).with_name(f"{name}.c")], check=True)
    return ctypes.CDLL(str(library)).run


def aligned(shape, dtype=float, value=0):
    """An array that begins on a cache line, as holler's states do."""
    size = np.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + 64, np.uint8)
    array = memory[-memory.ctypes.data % 64 :][:size].view(dtype).reshape(shape)
    array[...] = value
    return array


def bare_car(recording):
    loop = compiled("bare_car")
    loop.argtypes = [ctypes.c_size_t] * 3 + [ctypes.c_void_p] * 7
    kept = aligned(COPIES, value=-0.5), aligned(COPIES), aligned(COPIES, np.int32)
    given = three_way_actions(), *kept
    size = COPIES * (STEPS if recording else 1)

    def run():
        results = np.empty((size, 2), np.float32), np.empty(size), np.empty(size, bool)
        loop(STEPS, COPIES, COPIES * recording, *(array.ctypes.data for array in given + results))
        return results

    return run


def bare_acrobot():
    loop = compiled("bare_acrobot")
    loop.argtypes = [ctypes.c_size_t] * 2 + [ctypes.c_void_p] * 6
    actions = three_way_actions()

    def run(steps=STEPS):
        kept = aligned((COPIES // 256, 4, 256), value=0.05), aligned(COPIES, np.int32)
        results = np.empty((COPIES, 6), np.float32), np.empty(COPIES), np.empty(COPIES, bool)
        loop(steps, COPIES, *(array.ctypes.data for array in (actions, *kept, *results)))
        return results

    envs = vector_env("holler/Acrobot-v1")  # the two must do the same work
    envs.reset(options={"state": [0.05] * 4})
    np.testing.assert_allclose(run(20)[0], envs.advance(actions[:20])[0], atol=1e-5)
    return run


def random_steps(name, steps, threads):
    envs = vector_env(name, threads=threads)
    return lambda: envs.advance(steps=steps)


def import_milliseconds():
    code = (
        "import gymnasium; from time import process_time as now;"
        "start = now(); import holler; print(now() - start)"
    )
    return 1e3 * min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(3))


def batches():
    work = COPIES * STEPS
    ours = Entry("holler", vector_steps, f"holler/{CAR}", count=work)
    for peer, target in [
        (Entry("NumPy", numpy_steps, count=work), 5),
        (Entry("gymnax", gymnax_scan, count=work, venv=PEERS), 5),
        (Entry("EnvPool", envpool_steps, 20, count=COPIES * 20, venv=PEERS), 100),
    ]:
        compare(
            "mountain car, 4,096 copies, step", ours, peer, target=target, unit="step", rounds=9
        )
    for method in ("advance", "rollout"):
        compare(
            f"mountain car, 4,096 copies, {method}",
            Entry("holler", rollout, method, count=work),
            Entry("bare C loop", bare_car, method == "rollout", count=work),
            target=0.7,
            unit="step",
            rounds=21,
        )
    compare(
        "CartPole, 4,096 copies, step",
        Entry("holler", vector_steps, "holler/CartPole-v1", count=work),
        Entry("Gymnasium", vector_steps, "CartPole-v1", count=work),
        target=8,
        unit="step",
        rounds=9,
    )


def costly_tasks():
    work = COPIES * STEPS
    for name in ("MountainCarNoisy-v0", "PuddleWorld-v0"):
        compare(
            f"{name}, 4,096 copies, step",
            Entry("holler", vector_steps, f"holler/{name}", count=work),
            Entry("the plain car", vector_steps, "holler/MountainCar2D-v0", count=work),
            target=0.5,
            unit="step",
            rounds=21,
        )
    compare(
        "Acrobot, 4,096 copies, step",
        Entry("holler", vector_steps, "holler/Acrobot-v1", count=work),
        Entry("bare C loop", bare_acrobot, count=work),
        target=0.8,
        unit="step",
        rounds=15,
    )


def singles():
    for name in TWINS:
        compare(
            f"{name}, one env through gym.make",
            Entry("holler", single_steps, f"holler/{name}", 20_000, count=20_000),
            Entry("Gymnasium", single_steps, name, 2000, count=2000),
            target=5,
            unit="step",
        )


def every_task():
    for name in [*TWINS, *OTHERS, "PuddleWorld-v0"]:
        with Entry(name, vector_steps, f"holler/{name}").timer(time.process_time) as timer:
            seconds = np.median([timer() for _ in range(5)])
        report(f"{name}, 4,096 copies, step", COPIES * STEPS / seconds / 1e6, "M steps/s")


def two_threads():
    for work, *job in [
        ("Acrobot, 262,144 copies, step", vector_steps, "holler/Acrobot-v1", 2**18, 10),
        ("mountain car, 524,288 copies, step", vector_steps, f"holler/{CAR}", 2**19, 20),
        ("mountain car, 4,096 copies, advance", random_steps, f"holler/{CAR}", 5000),
    ]:
        entries = Entry("two", *job, 2), Entry("one", *job, 1)
        compare(f"{work}, 2 threads", *entries, target=1.7, rounds=31, clock=time.perf_counter)


def main():
    print(f"instruction set: {instruction_set()}")
    batches()
    costly_tasks()
    singles()
    every_task()
    two_threads()
    report("import holler, after Gymnasium", import_milliseconds(), "ms", at_most=50)
