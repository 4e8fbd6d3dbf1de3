"""holler.Agent on MuJoCo, Box2D and DeepMind Control, on seeds that tuned nothing.

It needs ``pip install mujoco imageio box2d pygame-ce dm-control shimmy``, and over an hour.
``suites:Hopper,cup`` runs only the rows whose names hold those words.
"""

import os
from contextlib import nullcontext
from functools import partial
from unittest.mock import patch

import gymnasium as gym
import numpy as np

import holler
from benchmarks.agent import learn_until, seconds_to_predict
from benchmarks.agent import main as run_rows
from benchmarks.harness import report
from holler.agent.evidence import Evidence

SEEDS = range(100, 105)
EPISODES = 10

# The return to reach, and the steps and seconds allowed.
TASKS = {
    "InvertedPendulum-v5": (950, 250, 90),
    "InvertedDoublePendulum-v5": (9000, 2500, 90),
    "Reacher-v5": (-5, 2000, 90),
    "LunarLander-v3": (200, 10_000, 90),
    "LunarLanderContinuous-v3": (200, 10_000, 90),
    "dm_control/cartpole-swingup-v0": (800, 4000, 90),
    "dm_control/reacher-easy-v0": (900, 10_000, 90),
    "dm_control/ball_in_cup-catch-v0": (800, 15_000, 90),
    "dm_control/pendulum-swingup-v0": (800, 3000, 90),
    "Swimmer-v5": (300, 10_000, 90),
    "Hopper-v5": (3000, 20_000, 300),
    "HalfCheetah-v5": (4800, 12_000, 300),
}
MESSY = ("Reacher-v5", "InvertedDoublePendulum-v5")
# Tasks that tuned nothing, with the steps that each is given on one seed.
OTHERS = {
    "Walker2d-v5": 12_000,
    "Pusher-v5": 5000,
    "dm_control/cartpole-balance-v0": 2000,
    "dm_control/finger-spin-v0": 8000,
    "dm_control/cheetah-run-v0": 8000,
    "dm_control/walker-stand-v0": 8000,
}


def make(task):
    if task.startswith("dm_control/"):
        os.environ.setdefault("MUJOCO_GL", "disable")  # there may be no display
        task = f"shimmy:{task}"
    return gym.make(task)


def score(agent, env):
    return holler.evaluate(agent, env, EPISODES, seed=1000 + agent.seed).mean()


def judge(task, times=1):
    threshold, steps, allowed = TASKS[task]
    scores, seconds, predictions = [], [], []
    for seed in SEEDS[:: 1 if times == 1 else 5]:
        agent = holler.Agent(make(task), seed=seed)
        seconds.append(learn_until(agent, times * steps))
        scores.append(score(agent, make(task)))
        predictions.append(seconds_to_predict(agent))
        print(f"    seed {seed}: {scores[-1]:.1f} in {seconds[-1]:.0f} s", flush=True)
    report(f"{task}: median at {times * steps} steps", np.median(scores), "", at_least=threshold)
    report(f"{task}: slowest run", max(seconds), "s", at_most=allowed if times == 1 else None)
    report(f"{task}: slowest predict", 1000 * max(predictions), "ms", at_most=0.1)


def messy(task, with_metric):
    threshold, steps, _ = TASKS[task]
    scores = []
    for seed in SEEDS[: 5 if with_metric else 1]:
        env = holler.envs.Messy(make(task), seed=seed)
        with nullcontext() if with_metric else patch.object(Evidence, "_selection", None):
            agent = holler.Agent(env, seed=seed).learn(3 * steps // 2)
        scores.append(score(agent, env))
    name = f"{task}, messy{', no metric' * (not with_metric)}: median at {agent.steps} steps"
    report(name, np.median(scores), "", at_least=threshold if with_metric else None)
    print(f"    of {np.round(scores, 1)}", flush=True)


def other(task):
    agent = holler.Agent(make(task), seed=SEEDS[0])
    seconds = learn_until(agent, OTHERS[task])
    print(f"{task}: {score(agent, make(task)):.0f} at {agent.steps} steps, {seconds:.0f} s")


ROWS = {
    **{f"table {task}": partial(judge, task) for task in TASKS},
    **{f"longer {task}": partial(judge, task, 3) for task in TASKS if TASKS[task][1] <= 4000},
    **{f"messy {task}": partial(messy, task, True) for task in MESSY},
    **{f"no metric {task}": partial(messy, task, False) for task in MESSY},
    **{f"other {task}": partial(other, task) for task in OTHERS},
}


def main(words=("",)):
    run_rows(words, ROWS)
