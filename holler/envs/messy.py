"""A wrapper that spoils observations in the ways that real sensors do."""

from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from holler._checks import number, whole

JUNK = ("noise", "drift", "clock", "sinusoid", "constant")
MAX_JUNK = 10_000


class Messy(gym.Wrapper[NDArray[np.float64], Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Pad observations with junk, then offset, rescale and shuffle every column.

    The observations are float64 vectors in an unbounded space, which gives nothing away. Junk
    never depends on the state or the actions, and ``reset(seed=...)`` repeats it.

    Parameters
    ----------
    env : gymnasium.Env
        Its observations are flattened.
    junk : int, default 12
        The number of columns to add. They take turns at being white noise, a slow drift, a clock
        of the episode's steps, a sinusoid and a constant.
    scale : float, default 1000
        Each column is multiplied by a factor drawn log-uniformly from 1 / scale to scale.
    offset : float, default 3
        Before that, a constant of at most this size is added to it.
    shuffle : bool, default True
        Whether to put the columns in random order. Otherwise the junk comes last.
    mix : bool, default False
        Whether to rotate the real columns first, so that each is a blend of all of them.
    seed : int, default 0
        Decides the layout: wrappers with the same arguments show a state in the same way.

    Attributes
    ----------
    real : ndarray of bool
        Which columns carry the environment's observation.
    sources : tuple of str
        What each column is: "obs[0]" and so on, "mixed", or the kind of junk.

    Examples
    --------
    >>> import gymnasium as gym, holler
    >>> env = holler.envs.Messy(gym.make("MountainCar-v0"), junk=3, shuffle=False)
    >>> env.sources
    ('obs[0]', 'obs[1]', 'noise', 'drift', 'clock')
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        junk: int = 12,
        scale: float = 1e3,
        offset: float = 3.0,
        shuffle: bool = True,
        mix: bool = False,
        seed: int = 0,
    ) -> None:
        if not isinstance(env, gym.Env):
            raise TypeError(f"Messy wraps one gymnasium.Env, not {type(env).__name__}")
        if not env.observation_space.is_np_flattenable:
            raise TypeError(f"Messy cannot flatten observations of {env.observation_space}")
        junk = whole(junk, "junk", 0, MAX_JUNK)
        scale, offset = number(scale, "scale", 1, 1e100), number(offset, "offset", 0, 1e100)
        gym.utils.RecordConstructorArgs.__init__(
            self, junk=junk, scale=scale, offset=offset, shuffle=shuffle, mix=mix, seed=seed
        )
        gym.Wrapper.__init__(self, env)
        dim = gym.spaces.flatdim(env.observation_space)
        width = dim + junk
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (width,), np.float64)

        layout = np.random.default_rng(seed)
        self._scales = scale ** layout.uniform(-1, 1, width)
        self._offsets = offset * layout.uniform(-1, 1, width)
        self._kinds = np.arange(junk) % len(JUNK)
        self._periods = 10 ** layout.uniform(1, 2.5, junk)  # in steps, of drifts and sinusoids
        self._order = layout.permutation(width) if shuffle else np.arange(width)
        self._rotation = np.linalg.qr(layout.normal(size=(dim, dim)))[0] if mix else None

        names = ["mixed" if mix else f"obs[{i}]" for i in range(dim)]
        names += [JUNK[kind] for kind in self._kinds]
        self.sources = tuple(names[column] for column in self._order)
        self.real = self._order < dim

        self._rng = np.random.default_rng()
        self._drifts, self._phases, self._steps = np.zeros(junk), np.zeros(junk), 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray[np.float64], dict[str, Any]]:
        """Start an episode, with new drifts and phases, and the clocks at zero."""
        obs, info = self.env.reset(seed=seed, options=options)
        if seed is not None:
            # A stream apart from the environment's own, and from its action space's.
            self._rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(0x6D657373,)))
        self._drifts = self._rng.normal(size=len(self._kinds))
        self._phases = self._rng.uniform(0, 2 * np.pi, len(self._kinds))
        self._steps = 0
        return self._spoil(obs), info

    def step(
        self, action: Any
    ) -> tuple[NDArray[np.float64], SupportsFloat, bool, bool, dict[str, Any]]:
        """Take one action."""
        obs, reward, terminated, truncated, info = self.env.step(action)
        self._steps += 1
        return self._spoil(obs), reward, terminated, truncated, info

    def _spoil(self, obs: Any) -> NDArray[np.float64]:
        real = np.asarray(gym.spaces.flatten(self.env.observation_space, obs), np.float64)
        if self._rotation is not None:
            real = self._rotation @ real
        columns = np.concatenate([real, self._next_junk()])
        return ((columns + self._offsets) * self._scales)[self._order]

    def _next_junk(self) -> NDArray[np.float64]:
        noise = self._rng.normal(size=len(self._kinds))
        kept = 1 - 1 / self._periods
        self._drifts = kept * self._drifts + np.sqrt(1 - kept**2) * noise  # the variance stays 1
        turns = self._steps / self._periods
        sinusoids = np.sin(2 * np.pi * turns + self._phases)
        return self._kinds.choose([noise, self._drifts, turns, sinusoids, np.ones_like(noise)])
