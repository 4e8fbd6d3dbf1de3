"""holler.Agent with its defaults: returns, time and memory, on seeds that tuned nothing."""

import resource
import time

import gymnasium as gym
import numpy as np

import holler
from benchmarks.harness import report

SEEDS = range(300, 310)

# The return to reach, and the steps allowed.
TASKS = {
    "MountainCar-v0": (-110, 800),
    "CartPole-v1": (475, 1000),
    "Acrobot-v1": (-100, 3000),
    "Pendulum-v1": (-200, 1000),
    "MountainCarContinuous-v0": (90, 2000),
    "holler/MountainCar4D-v0": (-175, 4000),
}
UNJUDGED = {
    "holler/MountainCarNoisy-v0": 4000,
    "holler/MountainCarConvoluted-v0": 4000,
    "LunarLander-v3": 20_000,
}


def learn_until(agent, steps):
    began = time.process_time()
    agent.learn(steps - agent.steps)
    return time.process_time() - began


def score(agent, env):
    return holler.evaluate(agent, env, episodes=100, seed=agent.seed).mean()


def judge(work, scores, threshold):
    report(work, np.sum(np.array(scores) >= threshold), "seeds", at_least=8)
    print(f"    median {np.median(scores):.0f} of {np.round(scores).astype(int)}", flush=True)


def seconds_to_predict(agent):
    observations = agent.experience.observations[-500:]
    began = time.process_time()
    for obs in observations:
        agent.predict(obs)
    return (time.process_time() - began) / len(observations)


def plain(task):
    threshold, steps = TASKS[task]
    env, early, late, seconds, predictions = gym.make(task), [], [], [], []
    for seed in SEEDS:
        agent = holler.Agent(task, seed=seed)
        seconds.append(learn_until(agent, steps))
        early.append(score(agent, env))
        predictions.append(seconds_to_predict(agent))
        more = learn_until(agent, 5 * steps)
        late.append(score(agent, env))
    tenfold = 1 + (more + learn_until(agent, 10 * steps)) / seconds[-1]
    judge(f"{task}: {threshold} at {steps} steps", early, threshold)
    judge(f"{task}: still at {5 * steps}", late, threshold)
    report(f"{task}: slowest run (median {np.median(seconds):.1f})", max(seconds), "s", at_most=20)
    report(f"{task}: slowest predict", 1000 * max(predictions), "ms", at_most=0.2)
    report(f"{task}: time for ten times the steps", tenfold, "×", at_most=15)


def messy(task):
    threshold, steps = TASKS[task]
    scores, seconds = [], []
    for seed in SEEDS:
        env = holler.envs.Messy(gym.make(task), seed=seed)
        agent = holler.Agent(env, seed=seed)
        seconds.append(learn_until(agent, 2 * steps))
        scores.append(score(agent, env))
    judge(f"{task}, messy: {threshold} at {2 * steps} steps", scores, threshold)
    report(f"{task}, messy: slowest run", max(seconds), "s", at_most=20)


def unjudged(task):
    try:
        env = gym.make(task)
    except gym.error.DependencyNotInstalled:
        print(f"{task}: skipped, since it needs gymnasium[box2d]")
        return
    agents = [holler.Agent(env, seed=seed) for seed in SEEDS[:3]]
    seconds = [learn_until(agent, UNJUDGED[task]) for agent in agents]
    scores = np.round([score(agent, env) for agent in agents])
    print(f"{task} at {UNJUDGED[task]} steps: {scores}, {np.mean(seconds):.0f} s a run", flush=True)


def main():
    for task in TASKS:
        plain(task)
    for task in list(TASKS)[:4]:
        messy(task)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    report("peak memory of all those runs", peak, "MB", at_most=500)
    for task in UNJUDGED:
        unjudged(task)
