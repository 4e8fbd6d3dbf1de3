"""The processor time until a greedy policy first reaches a threshold, against deep RL's.

Stable-Baselines3 has the settings of the RL Baselines3 Zoo, and stops at the threshold or at the
Zoo's budget. RLtools has its defaults, and its whole run counts. Scoring is not timed.

``deep_rl:PPO,RLtools`` runs only the fastest peer of each task, and ``deep_rl:CartPole`` one task.
"""

import os
import statistics
import subprocess
import time

from benchmarks.harness import ROOT, Venv, report

PEERS = Venv("deep_rl", "torch==2.13.0", "stable-baselines3==2.9.0 rltools[mkl]==2.2.1")
SEED, OUR_SEEDS = 100, range(300, 305)
CHECKS = 40  # evaluations within a peer's budget
OUR_BUDGET, OUR_CHECK = 2000, 20  # steps in all, and between evaluations

TARGETS = {"Pendulum-v1": 6, "CartPole-v1": 25, "Acrobot-v1": 15, "MountainCar-v0": 200}
THRESHOLDS = {
    "CartPole-v1": 475,
    "MountainCar-v0": -110,
    "Acrobot-v1": -100,
    "Pendulum-v1": -200,
    "MountainCarContinuous-v0": 90,
}

WIDE = {"policy_kwargs": {"net_arch": [256, 256]}}

# fmt: off
ZOO = [
    ("DQN", "CartPole-v1", 50_000, 1, False, dict(
        learning_rate=2.3e-3, batch_size=64, buffer_size=100_000, learning_starts=1000, gamma=0.99,
        target_update_interval=10, train_freq=256, gradient_steps=128, exploration_fraction=0.16,
        exploration_final_eps=0.04, **WIDE)),
    ("DQN", "MountainCar-v0", 120_000, 1, False, dict(
        learning_rate=4e-3, batch_size=128, buffer_size=10_000, learning_starts=1000, gamma=0.98,
        target_update_interval=600, train_freq=16, gradient_steps=8, exploration_fraction=0.2,
        exploration_final_eps=0.07, **WIDE)),
    ("DQN", "Acrobot-v1", 100_000, 1, False, dict(
        learning_rate=6.3e-4, batch_size=128, buffer_size=50_000, learning_starts=0, gamma=0.99,
        target_update_interval=250, train_freq=4, gradient_steps=-1, exploration_fraction=0.12,
        exploration_final_eps=0.1, **WIDE)),
    ("PPO", "CartPole-v1", 100_000, 8, False, {
        "n_steps": 32, "batch_size": 256, "gae_lambda": 0.8, "gamma": 0.98, "n_epochs": 20,
        "learning_rate": lambda left: 1e-3 * left, "clip_range": lambda left: 0.2 * left}),
    ("PPO", "Acrobot-v1", 1_000_000, 16, True, {
        "n_steps": 256, "gae_lambda": 0.94, "gamma": 0.99, "n_epochs": 4}),
    ("PPO", "MountainCarContinuous-v0", 20_000, 1, True, {
        "batch_size": 256, "n_steps": 8, "gamma": 0.9999, "learning_rate": 7.77e-5,
        "ent_coef": 0.00429, "clip_range": 0.1, "n_epochs": 10, "gae_lambda": 0.9,
        "max_grad_norm": 5, "vf_coef": 0.19, "use_sde": True,
        "policy_kwargs": {"log_std_init": -3.29, "ortho_init": False}}),
    ("PPO", "MountainCar-v0", 1_000_000, 16, True, {
        "n_steps": 16, "gae_lambda": 0.98, "gamma": 0.99, "n_epochs": 4}),
]
# fmt: on


def score(model, task, episodes):
    """The mean greedy return, over one episode in each of several copies."""
    import gymnasium as gym
    import numpy as np

    envs = gym.make_vec(task, episodes, vectorization_mode="sync")
    scaler = model.get_vec_normalize_env()
    obs, _ = envs.reset(seed=0)
    returns, running = np.zeros(episodes), np.ones(episodes, bool)
    while running.any():
        actions, _ = model.predict(scaler.normalize_obs(obs) if scaler else obs, deterministic=True)
        obs, rewards, terminated, truncated, _ = envs.step(actions)
        returns += running * rewards
        running &= ~(terminated | truncated)
    return returns.mean()


def race(algorithm, task, budget, copies, normalise, settings):
    import stable_baselines3 as sb3
    from stable_baselines3.common.callbacks import ConvertCallback
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    env = make_vec_env(task, copies, seed=SEED)
    if normalise:
        env = VecNormalize(env, gamma=settings["gamma"])
    model = getattr(sb3, algorithm)("MlpPolicy", env, seed=SEED, device="cpu", **settings)
    threshold, scores, scoring = THRESHOLDS[task], [], 0.0

    def goes_on(*_):
        nonlocal scoring
        if model.num_timesteps >= (len(scores) + 1) * budget / CHECKS:
            began = time.process_time()
            rough = score(model, task, 5)
            scores.append(score(model, task, 100) if rough >= threshold else rough)
            scoring += time.process_time() - began
        return not scores or scores[-1] < threshold

    began = time.process_time()
    model.learn(budget, callback=ConvertCallback(goes_on))
    seconds = time.process_time() - began - scoring
    return seconds, model.num_timesteps, scores[-1] >= threshold


def rltools(task):
    import gymnasium as gym
    from rltools import SAC

    def make():
        env = gym.wrappers.RescaleAction(gym.make(task), -1, 1)
        env.reset(seed=SEED)
        return env

    state, steps = SAC(make, enable_evaluation=False).State(SEED), 1
    began = time.process_time()
    while not state.step():
        steps += 1
    return time.process_time() - began, steps, True


def peer(name, task):
    """Run in the peers' environment, and print the seconds, the steps and whether it learned."""
    runs = (run for run in ZOO if run[:2] == (name, task))
    seconds, steps, reached = rltools(task) if name == "RLtools" else race(*next(runs))
    print(seconds, steps, int(reached))


def ours(task, seed):
    """The seconds and the steps, which are infinite if it never reaches the threshold."""
    import gymnasium as gym

    import holler

    agent, env, seconds = holler.Agent(task, seed=seed), gym.make(task), 0.0
    while agent.steps < OUR_BUDGET:
        began = time.process_time()
        agent.learn(OUR_CHECK)
        seconds += time.process_time() - began
        if all(holler.evaluate(agent, env, n, seed=0).mean() >= THRESHOLDS[task] for n in (5, 100)):
            return seconds, agent.steps
    return float("inf"), float("inf")


def compare(task, names):
    runs = [ours(task, seed) for seed in OUR_SEEDS]
    lines = ["holler: " + ", ".join(f"{s:.2f} s at {steps} steps" for s, steps in runs)]
    fastest = float("inf")
    for name in names:
        command = [PEERS.python(), "-c", f"from {__name__} import peer; peer({name!r}, {task!r})"]
        output = subprocess.check_output(command, cwd=ROOT, text=True)
        seconds, steps, reached = map(float, output.splitlines()[-1].split())
        lines.append(f"{name}: {seconds:.1f} s at {steps:,.0f} steps{', in vain' * (not reached)}")
        fastest = min(fastest, seconds)
    ratio = fastest / statistics.median(seconds for seconds, _ in runs)
    report(f"{task} to {THRESHOLDS[task]}", ratio, "×", at_least=TARGETS.get(task))
    print(*(f"    {line}" for line in lines), sep="\n", flush=True)


def main(words=()):
    if hasattr(os, "sched_setaffinity"):  # virtual cores can differ twofold in speed
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    named = [task for task in THRESHOLDS if task.partition("-")[0] in words]
    for task in named or THRESHOLDS:
        names = ["RLtools"] if task == "Pendulum-v1" else [r[0] for r in ZOO if r[1] == task]
        compare(task, [name for name in names if name in words] or names)
