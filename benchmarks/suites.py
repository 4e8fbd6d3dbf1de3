"""holler.Agent on MuJoCo, Box2D and DeepMind Control, on seeds that tuned nothing.

It needs ``pip install mujoco imageio box2d pygame-ce dm-control shimmy``, and about two hours.
``python -m benchmarks.suites Hopper cup`` runs only the tasks whose names hold those words.
"""

import os
import resource
import sys

import gymnasium as gym
import numpy as np

import holler
from benchmarks.agent import learn_until, seconds_to_predict
from benchmarks.harness import report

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


def make(task):
    if task.startswith("dm_control/"):
        os.environ.setdefault("MUJOCO_GL", "disable")  # there may be no display
        task = f"shimmy:{task}"
    return gym.make(task)


def judge(task):
    threshold, steps, allowed = TASKS[task]
    scores, seconds, predictions = [], [], []
    for seed in SEEDS:
        agent = holler.Agent(make(task), seed=seed)
        seconds.append(learn_until(agent, steps))
        scores.append(holler.evaluate(agent, make(task), EPISODES, seed=1000 + seed).mean())
        predictions.append(seconds_to_predict(agent))
    report(f"{task}: median return at {steps} steps", np.median(scores), "", at_least=threshold)
    print(f"    of {np.round(scores, 1)}", flush=True)
    report(f"{task}: slowest run", max(seconds), "s", at_most=allowed)
    report(f"{task}: slowest predict", 1000 * max(predictions), "ms", at_most=0.1)


def main(words=("",)):
    for task in TASKS:
        if any(word in task for word in words):
            try:
                judge(task)
            except (ImportError, gym.error.DependencyNotInstalled) as error:
                print(f"{task}: skipped: {error}", flush=True)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    report("peak memory of all those runs", peak, "MB", at_most=500)


if __name__ == "__main__":
    main(sys.argv[1:] or [""])
