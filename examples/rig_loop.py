"""Drive a rig from a loop of your own, with a limit that the agent may not break.

A simulated car stands in for the rig: replace ``rig.reset`` and ``rig.step`` with your own calls.
"""

from pathlib import Path

import gymnasium as gym

import holler

SAVED = Path("rig.holler")
rig = gym.make("MountainCar-v0")

if SAVED.exists():
    agent = holler.load(SAVED)  # go on from the last run
else:
    agent = holler.Agent(
        observation_space=rig.observation_space, action_space=rig.action_space, seed=0
    )

try:
    obs, _ = rig.reset(seed=agent.steps)
    for _ in range(1000):
        position, _ = obs
        allowed = [position > -1.0, True, True]  # no pushing left near the end stop
        action = agent.act(obs, action_mask=allowed)
        next_obs, reward, terminated, truncated, _ = rig.step(action)
        agent.observe(obs, action, reward, next_obs, terminated, truncated)
        obs = rig.reset()[0] if terminated or truncated else next_obs
finally:
    agent.save(SAVED)

print("returns:", agent.episode_returns)
why = agent.explain([-0.5, 0.02])
print(f"at (-0.5, 0.02) it chooses {why.action}, from the values {why.q_values.round(1)}")
print("the most similar stored steps began at:", why.similar.observations.round(3), sep="\n")
