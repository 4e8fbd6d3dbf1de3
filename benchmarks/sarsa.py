"""holler.Sarsa beside MushroomRL's, on mountain car with 10 tilings of 8 × 8 tiles."""

import sys
from unittest.mock import MagicMock

from benchmarks.harness import Entry, Venv, compare

PEERS = Venv(
    "sarsa",
    "numpy==1.26.4 scipy scikit-learn tqdm gym==0.25.2",
    "--no-deps mushroom-rl==1.10.2",
)


def ours(steps):
    import holler

    settings = {"tilings": 10, "epsilon": 0.01, "epsilon_decay": 1, "gamma": 1, "seed": 0}
    return lambda: holler.Sarsa("holler/MountainCar-v0", **settings).learn(steps)


def mushroom(steps):
    # MushroomRL imports these, which are large, though its Sarsa never calls them.
    for name in [
        "cv2",
        "pygame",
        "torch",
        "torch.optim",
        "torch.nn",
        "torch.nn.functional",
        "torch.nn.parameter",
    ]:
        sys.modules[name] = MagicMock(Module=object, Tensor=type("Tensor", (), {}))
    from mushroom_rl.algorithms.value import SARSALambdaContinuous
    from mushroom_rl.approximators.parametric import LinearApproximator
    from mushroom_rl.core import Core
    from mushroom_rl.environments import Gym
    from mushroom_rl.features import Features
    from mushroom_rl.features.tiles import Tiles
    from mushroom_rl.policy import EpsGreedy
    from mushroom_rl.utils.parameters import Parameter

    def run():
        env = Gym("MountainCar-v0", horizon=200, gamma=1.0)
        space = env.info.observation_space
        features = Features(tilings=Tiles.generate(10, [8, 8], space.low, space.high))
        shapes = {"input_shape": (features.size,), "output_shape": (3,), "n_actions": 3}
        policy, alpha = EpsGreedy(Parameter(0.01)), Parameter(0.05)
        agent = SARSALambdaContinuous(
            env.info, policy, LinearApproximator, alpha, 0.9, features, shapes
        )
        Core(agent, env).learn(n_steps=steps, n_steps_per_fit=1, quiet=True)

    return run


def main():
    compare(
        "Sarsa(λ) on mountain car",
        Entry("holler", ours, 300_000, count=300_000),
        Entry("MushroomRL", mushroom, 2000, count=2000, venv=PEERS),
        unit="step",
        target=300,
    )
