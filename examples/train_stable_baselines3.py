"""Train Stable-Baselines3's PPO on holler's CartPole, then score it on Gymnasium's own.

It needs ``pip install stable-baselines3``, and takes about half a minute.
"""

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

# The prefix "holler:" has Gymnasium import holler, which registers the id. Nothing else changes.
envs = make_vec_env("holler:holler/CartPole-v1", n_envs=8, seed=0)
model = PPO("MlpPolicy", envs, n_steps=64, batch_size=256, learning_rate=1e-3, seed=0, device="cpu")
model.learn(40_000)

mean, spread = evaluate_policy(model, make_vec_env("CartPole-v1", n_envs=20, seed=100), 20)
print(f"return on Gymnasium's CartPole-v1: {mean:.0f} ± {spread:.0f}")
