"""Teach holler a task of your own: hold a tank's level, with one sensor that reads only noise.

Run this file or, for a report, `holler train examples.own_env:Tank-v0 --steps 500`.
"""

import gymnasium as gym
import numpy as np

import holler


class Tank(gym.Env):
    """The valve takes time to move, and the tank drains faster as it fills. Aim for 60 cm."""

    metadata = {  # noqa: RUF012
        "render_modes": [],
        "observation_names": ["level", "valve", "noise"],
        "action_names": ["close a little", "leave", "open a little"],
    }
    observation_space = gym.spaces.Box(-np.inf, np.inf, (3,), np.float64)
    action_space = gym.spaces.Discrete(3, start=-1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level, self.valve = self.np_random.uniform(10, 90), 0.5
        return self.sensors(), {}

    def step(self, action):
        self.valve = np.clip(self.valve + 0.1 * action, 0, 1)
        self.level = np.clip(self.level + 5 * self.valve - 0.4 * np.sqrt(self.level), 0, 100)
        return self.sensors(), -abs(self.level - 60), False, False, {}

    def sensors(self):
        return np.array([self.level, self.valve, self.np_random.normal(20, 5)])


gym.register("Tank-v0", Tank, max_episode_steps=50)

if __name__ == "__main__":
    env = gym.make("Tank-v0")
    agent = holler.Agent(env, seed=0).learn(500)

    print(f"random policy: {holler.collect(env, episodes=20, seed=0).episode_returns.mean():.0f}")
    print(f"agent:         {holler.evaluate(agent, env, episodes=20).mean():.0f}")
    print("dropped:", agent.metric.dropped_)
