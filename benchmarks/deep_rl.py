"""The steps and seconds that Stable-Baselines3 takes to reach the thresholds of ``agent.py``.

The settings are those of the RL Baselines3 Zoo. Each run stops at the threshold or at the Zoo's
budget. It needs ``pip install stable-baselines3``, for which the CPU build of PyTorch is enough.
"""

import time
from importlib.util import find_spec

SEED = 100
CHECKS = 40  # evaluations within a budget; their time is not counted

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
    ("PPO", "Pendulum-v1", 100_000, 4, False, {
        "n_steps": 1024, "gae_lambda": 0.95, "gamma": 0.9, "n_epochs": 10, "learning_rate": 1e-3,
        "use_sde": True, "sde_sample_freq": 4}),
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
    outcome = "reached" if scores[-1] >= threshold else f"not reached (best {max(scores):.0f})"
    print(
        f"{algorithm} on {task}: {threshold} {outcome} at {model.num_timesteps:,} steps, "
        f"{seconds:.0f} s",
        flush=True,
    )


def main():
    if find_spec("stable_baselines3") is None:
        print("skipped: stable-baselines3 is not installed")
        return
    for run in ZOO:
        race(*run)
