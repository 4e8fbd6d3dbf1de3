"""Learn a policy from a CSV file alone, with no step in the environment."""

import gymnasium as gym
import pandas as pd

import holler

env = gym.make("MountainCar-v0")

# A stand-in for your rig's log: an operator who holds each control for a while, at random.
steps = holler.collect(env, steps=6000, seed=0, policy="persistent")
table = pd.DataFrame(steps.observations, columns=["position", "velocity"])
table[["next_position", "next_velocity"]] = steps.next_observations
table = table.assign(push=steps.actions, reward=steps.rewards, terminated=steps.terminated)
table.to_csv("car.csv", index=False)

log = holler.read_log("car.csv", action="push")
agent = holler.Agent.from_log(log, seed=0)

print(f"the operator: {steps.episode_returns.mean():.0f}")
print(f"the agent:    {holler.evaluate(agent, env, episodes=20).mean():.0f}")
