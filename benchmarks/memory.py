"""holler.Agent where one observation is not the state, and where it is but might not seem so.

``python -m benchmarks.memory alarms`` runs one part: ``solving``, ``alarms`` or ``questions``.
"""

import sys
import time
import timeit
from collections import deque

import gymnasium as gym
import numpy as np

import holler
from benchmarks import agent as classic
from benchmarks import suites
from benchmarks.harness import report
from holler.agent.choices import Choices
from holler.agent.evidence import Evidence
from holler.agent.hindsight import Reach
from holler.runtime.spaces import Actions

POSITIONS = {"CartPole-v1": [0, 2], "Pendulum-v1": [0, 1]}
LENGTHS = (45, 60, 80, 110, 150, 200, 300, 500, 1000, 2000)  # at which a log is judged


def only(env, columns):
    space = env.observation_space
    shown = gym.spaces.Box(space.low[columns], space.high[columns], dtype=space.dtype)
    return gym.wrappers.TransformObservation(env, lambda obs: obs[columns], shown)


class Delayed(gym.Wrapper):
    """Each action takes effect some steps late. An episode begins with action 0 on its way."""

    def __init__(self, env, steps):
        super().__init__(env)
        self.delay = steps

    def reset(self, **arguments):
        space = self.action_space
        self.waiting = deque([np.zeros(space.shape, space.dtype)[()]] * self.delay)
        return self.env.reset(**arguments)

    def step(self, action):
        self.waiting.append(action)
        return self.env.step(self.waiting.popleft())


def noisy(env, share):
    spread = share * holler.collect(env, steps=500, seed=0).observations.std(axis=0)
    rng, space = np.random.default_rng(0), gym.spaces.Box(-np.inf, np.inf, spread.shape, float)
    return gym.wrappers.TransformObservation(env, lambda obs: rng.normal(obs, spread), space)


def solving(seeds=classic.SEEDS):
    for task, columns in POSITIONS.items():
        threshold, steps = classic.TASKS[task]
        for name, env in [
            ("positions only", only(gym.make(task), columns)),
            ("actions 2 steps late", Delayed(gym.make(task), 2)),
        ]:
            agents = [holler.Agent(env, seed=seed).learn(3 * steps) for seed in seeds]
            scores = [classic.score(agent, env) for agent in agents]
            classic.judge(f"{task}, {name}: {threshold} at {3 * steps} steps", scores, threshold)
            print("   ", *{repr(agent.memory) for agent in agents}, flush=True)


def in_full_view(seed):
    for task in [*classic.TASKS, *classic.UNJUDGED, *suites.TASKS]:
        try:
            env = suites.make(task)
        except (ImportError, gym.error.DependencyNotInstalled) as error:
            print(f"{task}: skipped: {error}", flush=True)
            continue
        yield task, env
        yield f"{task}, messy", holler.envs.Messy(env, seed=seed)
        if task in classic.CLASSIC:
            yield from ((f"{task}, noise {share}", noisy(env, share)) for share in (0.03, 0.2))


def alarms(seed=301):
    logs = raised = 0
    for name, env in in_full_view(seed):
        for policy in ("random", "persistent"):
            log = holler.collect(env, steps=LENGTHS[-1], seed=seed, policy=policy)
            choices = Choices(Actions(env.action_space))
            taken = [
                n for n in LENGTHS if Evidence(log[:n], choices).with_hindsight(Reach()).memory
            ]
            logs, raised = logs + 1, raised + bool(taken)
            if taken:
                print(f"    {name}, {policy}: at {taken} steps", flush=True)
    report(f"needless memory, in {logs} logs of fully observed tasks", raised, "logs", at_most=0)


def seconds_to_ask(task, samples):
    """For a forecast and for an explanation. The first of each, which builds an index, is apart."""
    env = suites.make(task)
    agent = holler.Agent(env, seed=0).ingest(holler.collect(env, steps=samples, seed=0))
    asked = holler.collect(env, steps=5000, seed=1)[::50]
    pairs = list(zip(asked.observations, asked.actions, strict=True))
    questions = [
        lambda: [agent.forecast(obs, action) for obs, action in pairs],
        lambda: [agent.explain(obs) for obs, _ in pairs],
    ]
    rounds = [timeit.repeat(ask, timer=time.process_time, number=1, repeat=6) for ask in questions]
    return np.min(rounds, axis=1) / len(pairs), np.array(rounds)[:, 0] - np.min(rounds, axis=1)


def questions(tasks=("Pendulum-v1", "CartPole-v1", "Reacher-v5")):
    for task in tasks:
        (few, _), (many, first) = (seconds_to_ask(task, samples) for samples in (2000, 200_000))
        for i, name in enumerate(("forecast", "explain")):
            work = f"{task}: {name} at 200,000 samples against 2,000"
            report(work, many[i] / few[i], "×", at_most=2)
            print(f"    {1e6 * many[i]:.0f} µs, after {first[i]:.2f} s for its index", flush=True)


PARTS = {part.__name__: part for part in (solving, alarms, questions)}


def main(names=PARTS):
    for name in names:
        PARTS[name]()


if __name__ == "__main__":
    main(sys.argv[1:] or PARTS)
