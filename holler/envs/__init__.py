"""Simulators in C, registered with Gymnasium. A task's module is imported when it is first made."""

import gymnasium as gym
import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs={"messy": ["Messy"]})


def _register(
    name: str,
    home: str,
    max_episode_steps: int | None,
    reward_threshold: float | None = None,
    maker: str | None = None,
) -> None:
    gym.register(
        f"holler/{name}",
        entry_point=f"holler.envs.{maker or home}",
        vector_entry_point=f"holler.envs.vector:{home.replace(':', '.')}",
        max_episode_steps=max_episode_steps,
        reward_threshold=reward_threshold,
        # The environments make these checks themselves, and each wrapper slows a step.
        order_enforce=False,
        disable_env_checker=True,
    )


_register("MountainCar2D-v0", "mountain_car:MountainCar2D", 500)
_register("MountainCarScaled-v0", "mountain_car:MountainCarScaled", 500)
_register("MountainCarNoisy-v0", "mountain_car:MountainCarNoisy", 500)
_register("MountainCarConvoluted-v0", "mountain_car:MountainCarConvoluted", 500)
_register("MountainCarIrrelevant-v0", "mountain_car:MountainCarIrrelevant", 500)
_register("MountainCar4D-v0", "mountain_car:MountainCar4D", 500)
_register("MountainCar-v0", "mountain_car:MountainCar", 200, -110.0)
_register("CartPole-v1", "cart_pole:CartPole", 500, 475.0)
_register("Acrobot-v1", "acrobot:Acrobot", 500, -100.0)
_register("Pendulum-v1", "pendulum:Pendulum", 200)
_register("PuddleWorld-v0", "puddle_world:PuddleWorld", 500)
_register("Maze-v0", "maze:Maze", None, maker="maze:make_maze")  # its limit depends on its size
_register("BabyToy-v0", "baby_toy:BabyToy", 240)
