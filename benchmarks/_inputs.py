"""The logs, agents and models that the sweep times calls on."""

from functools import cache

import gymnasium as gym
import numpy as np
import pandas as pd
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from scipy import signal

import holler

CAR, SEED = "MountainCar-v0", 71  # a seed that tuned nothing
RNG = np.random.default_rng(SEED)


@cache
def swings(n):
    return holler.collect("holler/Pendulum-v1", steps=n, seed=SEED)


@cache
def poles(n):
    return holler.collect("holler/CartPole-v1", steps=n, seed=SEED)


@cache
def rig(n):
    """A plant of second order with a dead time, and a column of junk."""
    rng = np.random.default_rng(SEED)  # the same log, whichever rows are run
    moves = np.r_[45, rng.uniform(20, 80, n // 60)].repeat(60)[:n]
    level = signal.lfilter([0] * 5 + [0.008], np.poly([0.95, 0.8]), moves - moves[0])
    columns = {"PV": 40 + level + rng.normal(0, 0.1, n), "hum": rng.normal(size=n), "OP": moves}
    return pd.DataFrame({"time": np.arange(n), **columns}).round(3)


@cache
def rig_file(n):
    rig(n).to_csv(path := f"rig-{n}.csv", index=False)
    return path


@cache
def rig_log(n):
    return holler.read_log(rig(n), action="OP")


def lake(states):
    side = round(states**0.5)
    return gym.make("FrozenLake-v1", desc=generate_random_map(side, 0.9, seed=SEED))


def task_of(kind):
    return CAR if kind in ("Agent", "FittedRMax", "Sarsa") else "Taxi-v4"


def new(kind, env):
    return getattr(holler, kind)(env, seed=SEED)


@cache
def learned(kind, n):
    if kind == "Agent":
        return holler.Agent.from_log(swings(n), seed=SEED)
    return new(kind, task_of(kind)).learn(n)


@cache
def metric(n=2000):
    return holler.Holler(seed=0).fit(poles(n))


@cache
def model(n=1200):
    return holler.Model(seed=0).fit(rig_log(n))


@cache
def controller(n):
    return holler.Controller(rig_log(n), targets={"PV": 45})


def arrays_of(n):
    log = swings(n)
    return log.observations, log.actions, log.next_observations, log.rewards


@cache
def cases(n):
    states, base = RNG.integers(0, 1000, (n, 3)), holler.CaseBase(3)
    base.retain(states, np.ones(n))
    return states, base
