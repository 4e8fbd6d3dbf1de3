"""holler.Agent with its defaults: returns, time and memory, on seeds that tuned nothing.

``agent:Pendulum,messy`` runs only the rows whose names hold those words.
"""

import resource
import time
from contextlib import nullcontext
from functools import partial
from unittest.mock import patch

import gymnasium as gym
import numpy as np

import holler
from benchmarks.harness import report
from holler.agent.evidence import Evidence

SEEDS = range(300, 310)

# The return to reach, and the steps allowed.
TASKS = {
    "MountainCar-v0": (-110, 400),
    "CartPole-v1": (475, 300),
    "Acrobot-v1": (-100, 1000),
    "Pendulum-v1": (-200, 400),
    "MountainCarContinuous-v0": (90, 2000),
    "holler/MountainCar4D-v0": (-175, 4000),
}
CLASSIC = list(TASKS)[:4]
UNJUDGED = {"holler/MountainCarNoisy-v0": 4000, "holler/MountainCarConvoluted-v0": 4000}


def learn_until(agent, steps):
    began = time.process_time()
    agent.learn(steps - agent.steps)
    return time.process_time() - began


def score(agent, env):
    return holler.evaluate(agent, env, episodes=30, seed=1000 + agent.seed).mean()


def judge(work, scores, threshold, at_least=8):
    report(work, np.sum(np.array(scores) >= threshold), "seeds", at_least=at_least)
    print(f"    median {np.median(scores):.0f} of {np.round(scores).astype(int)}", flush=True)


def seconds_to_predict(agent):
    observations = [agent._observations.unflatten(o) for o in agent.experience.observations[-500:]]
    began = time.process_time()
    for obs in observations:
        agent.predict(obs)
    return (time.process_time() - began) / len(observations)


def plain(task):
    threshold, steps = TASKS[task]
    env, seconds, predictions = gym.make(task), [], []
    scores = {times: [] for times in ((1, 2, 3) if task in CLASSIC else (1,))}
    for seed in SEEDS:
        agent = holler.Agent(task, seed=seed)
        spent = []
        for times in scores:
            spent.append(learn_until(agent, times * steps))
            scores[times].append(score(agent, env))
        seconds.append(spent[0])
        predictions.append(seconds_to_predict(agent))
    for times, found in scores.items():
        judge(
            f"{task}: {threshold} at {times * steps} steps",
            found,
            threshold,
            8 if times == 1 else 10,
        )
    report(f"{task}: slowest run (median {np.median(seconds):.1f})", max(seconds), "s", at_most=20)
    report(f"{task}: slowest predict", 1000 * max(predictions), "ms", at_most=0.1)


def tenfold(task):
    steps, agent = TASKS[task][1], holler.Agent(task, seed=SEEDS[0])
    first, rest = (learn_until(agent, times * steps) for times in (1, 10))
    report(f"{task}: time for ten times the steps", 1 + rest / first, "×", at_most=15)


def messy(task, with_metric=True):
    threshold, steps = TASKS[task]
    scores, seconds = [], []
    for seed in SEEDS[: 10 if with_metric else 3]:
        env = holler.envs.Messy(gym.make(task), seed=seed)
        agent = holler.Agent(env, seed=seed)
        with nullcontext() if with_metric else patch.object(Evidence, "_selection", None):
            seconds.append(learn_until(agent, 3 * steps // 2))
        scores.append(score(agent, env))
    name = f"{task}, messy{', no metric' * (not with_metric)}"
    judge(f"{name}: {threshold} at {3 * steps // 2} steps", scores, threshold, 8 * with_metric)
    print(f"    slowest run {max(seconds):.1f} s", flush=True)


def unjudged(task):
    env = gym.make(task)
    agents = [holler.Agent(env, seed=seed) for seed in SEEDS[:3]]
    seconds = [learn_until(agent, UNJUDGED[task]) for agent in agents]
    scores = np.round([score(agent, env) for agent in agents])
    print(f"{task} at {UNJUDGED[task]} steps: {scores}, {np.mean(seconds):.0f} s a run", flush=True)


ROWS = {
    **{f"plain {task}": partial(plain, task) for task in TASKS},
    **{f"tenfold {task}": partial(tenfold, task) for task in CLASSIC},
    **{f"messy {task}": partial(messy, task) for task in CLASSIC},
    **{f"no metric {task}": partial(messy, task, with_metric=False) for task in CLASSIC},
    **{f"unjudged {task}": partial(unjudged, task) for task in UNJUDGED},
}


def main(words=("",), rows=ROWS):
    for name, row in rows.items():
        if any(word in name for word in words):
            try:
                row()
            except (ImportError, gym.error.DependencyNotInstalled) as error:
                print(f"{name}: skipped: {error}", flush=True)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    report("peak memory of all those runs", peak, "MB", at_most=500)
