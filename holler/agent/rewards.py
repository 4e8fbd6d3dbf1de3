"""A reward that the user gives as a function, which no file can hold."""

from holler.data.arrays import Floats
from holler.data.task import RewardFunction, checked_rewards
from holler.runtime.spaces import Actions

SAVED = "saved"  # stands for a reward function in a file's settings


class UserReward:
    """Calls the function with actions as the env takes them. A loaded agent has it given again."""

    def __init__(self, function: RewardFunction | None, size: int, actions: Actions) -> None:
        self.function, self.size, self.actions = function, size, actions

    def __call__(self, obs: Floats, flat_actions: Floats, next_obs: Floats) -> Floats:
        if self.function is None:
            raise ValueError(
                "this needs the reward function, which a saved file cannot hold: "
                "give it again with `agent.use_reward(function)`"
            )
        actions = self.actions.unflatten_batch(flat_actions)
        before, after = obs[:, : self.size].copy(), next_obs[:, : self.size].copy()  # no memory
        return checked_rewards(self.function(before, actions, after), len(obs))


def user_reward(given: object, size: int, actions: Actions) -> UserReward | None:
    """Read the ``reward`` setting, for flat observations of this size."""
    if callable(given):
        return UserReward(given, size, actions)
    if isinstance(given, str) and given == SAVED:
        return UserReward(None, size, actions)
    if given is not None:
        raise TypeError(f"reward must be a function of (obs, action, next_obs), not {given!r:.80}")
    return None
