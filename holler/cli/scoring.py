"""The environments of `holler train`, and how many steps it may take in them to score an agent."""

import functools
import inspect
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from importlib.util import find_spec
from typing import Any, NamedTuple

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

import holler
from holler.cli.signals import interrupts
from holler.data.arrays import Floats
from holler.data.transitions import Transitions
from holler.experiments.names import find_env
from holler.experiments.trial import Seeds, make_env
from holler.report.animation import Recording
from holler.report.diagnostics import can_diagnose, diagnose
from holler.runtime.base import BaseAgent
from holler.runtime.driver import Env, step_limit
from holler.runtime.ledger import Ledger

CHECKS = 10  # points on a simulator's learning curve
CHECK_EPISODES = 5
SCORE_EPISODES = 100
RANDOM_EPISODES = 20  # of a simulator: enough to set a scale
LONGEST_EPISODE = 1000  # where the environment sets no limit
EXPLORATION = 2000  # random steps that find a simulator's states, for an agent that keeps none

Source = EnvSpec | Callable[..., Any]


class Episodes(NamedTuple):
    """How many the user asked to score, of the greedy policy and of a random one."""

    greedy: int | None = None
    random: int | None = None


def is_simulator(source: Source) -> bool:
    """Whether all of an environment's code is a known simulator's. Its id proves nothing."""
    maker = getattr(source, "entry_point", source)
    home = str(getattr(maker, "__module__", ""))
    # Shimmy lists a suite's own tasks as partials. Its other entry points adapt any env.
    in_suite = getattr(getattr(maker, "func", None), "__module__", "") == "shimmy.registration"
    wrappers = [wrapper.entry_point for wrapper in getattr(source, "additional_wrappers", ())]
    makes_another = maker is gym.make or (inspect.isclass(maker) and issubclass(maker, gym.Wrapper))
    return (
        (in_suite or home.startswith(("gymnasium.envs.", "holler.envs.")))
        and all(wrapper.startswith(("gymnasium.", "holler.")) for wrapper in wrappers)
        and not makes_another
    )


class SimulatorScorer:
    """Steps are free, so scores come from further copies, while learning and after it.

    The agent learns in `env`, and is checked after each of the `pauses`. Checks and the score take
    `most_steps` at most. `envs` closes what is opened.
    """

    def __init__(
        self, source: Source, steps: int, asked: Episodes, seeds: Seeds, envs: ExitStack
    ) -> None:
        self._source, self._seeds, self._envs = source, seeds, envs
        self._episodes = SCORE_EPISODES if asked.greedy is None else asked.greedy
        self._random = (
            min(self._episodes, RANDOM_EPISODES) if asked.random is None else asked.random
        )
        self.env, self._test_env = _open(source, envs), _open(source, envs)
        self._longest = step_limit(self.env) or LONGEST_EPISODE
        self.pauses = [*range(0, steps, max(1, -(-steps // CHECKS))), steps]
        played = CHECK_EPISODES * len(self.pauses) + self._episodes + self._random + 1
        self.most_steps = played * self._longest + EXPLORATION

    def check(self, agent: Any) -> Floats:
        """The returns of a few greedy episodes, during a pause in learning."""
        return self._returns(agent, CHECK_EPISODES, self._seeds.evaluation)

    def score(self, agent: Any, log: Transitions | None) -> dict[str, Any]:
        """The returns of greedy episodes as "scores", and whatever else the report draws from."""
        scores = self._returns(agent, self._episodes, self._seeds.draws)
        recording = _open_recorded(_drawable(self._source), self._envs)
        seed, cap = self._seeds.evaluation, min(self._longest, LONGEST_EPISODE)
        holler.evaluate(agent, recording, 1, seed, max_episode_steps=cap)

        def explore() -> Transitions:
            return holler.collect(self._test_env, steps=EXPLORATION, seed=seed, policy="persistent")

        found = diagnose(agent, self.env, recording, log, explore)
        found |= _random_scores(
            Ledger(self._test_env), self._random, self._seeds.draws, self._longest
        )
        return {"scores": scores} | recording.animation() | found

    def _returns(self, agent: Any, episodes: int, seed: int) -> Floats:
        cap = self._longest
        return holler.evaluate(agent, self._test_env, episodes, seed, max_episode_steps=cap)


class HardwareScorer:
    """Any step may move something real. One copy is opened, and scored once learning is over."""

    def __init__(
        self, source: Source, steps: int, asked: Episodes, seeds: Seeds, envs: ExitStack
    ) -> None:
        self._seed, self._envs = seeds.draws, envs.enter_context(ExitStack())
        self._episodes = SCORE_EPISODES if asked.greedy is None else asked.greedy
        self._recording = _open_recorded(source, self._envs)
        self.env = self._recording.env
        self.not_closed: Exception | None = None  # to be raised once the scores are saved
        self._longest = step_limit(self.env) or LONGEST_EPISODE
        whole = self._episodes * self._longest
        self._greedy_steps = min(steps, whole) if asked.greedy is None else whole
        self._random = asked.random or 0  # random moves are made only on request
        self.most_steps = self._greedy_steps + self._random * self._longest

    def score(self, agent: Any, log: Transitions | None) -> dict[str, Any]:
        """As a simulator's."""
        recording, left, needed = self._recording, self._greedy_steps, 1
        if isinstance(agent, BaseAgent) and recording.screen:
            recording.screen.heed(agent._screen)
        scored, cut = 0, 0
        while scored < self._episodes and left >= needed:
            seed, cap = self._seed + scored, min(left, self._longest)
            holler.evaluate(agent, recording, 1, seed, max_episode_steps=cap)
            if not recording.ended and cap < self._longest:
                cut = cap
                break
            scored += 1
            left -= recording.length
            # Start only what can finish, or the score would favour short episodes.
            needed = step_limit(self.env) or max(needed, recording.length)
        ledger = Ledger(self.env, recording.screen)
        found: dict[str, Any] = _random_scores(ledger, self._random, self._seed, self._longest)
        found["scores"] = recording.returns(scored)  # last, when most is known of fault codes
        if cut:
            found["unfinished"] = cut, recording.paid(scored).sum()
        try:
            self._envs.close()  # before the slow drawing
        except Exception as error:
            self.not_closed = error
        found |= diagnose(agent, self.env, recording, log, lambda: log)
        return recording.animation() | found


def _random_scores(env: Ledger, episodes: int, seed: int, cap: int) -> dict[str, Floats]:
    if isinstance(env.action_space, gym.spaces.Box) and not env.action_space.is_bounded():
        return {}  # there is no uniform choice
    for n in range(episodes):
        holler.collect(env, 1, seed=seed + n, max_episode_steps=cap)
    return {"random_scores": env.returns(episodes)}


def _open(source: Source, envs: ExitStack, **args: Any) -> Env:
    if (mujoco := sys.modules.get("mujoco")) and not mujoco.get_mju_user_warning():
        mujoco.set_mju_user_warning(_say_once)  # or it leaves MUJOCO_LOG.TXT in the current folder
        envs.callback(mujoco.set_mju_user_warning, None)
    env = make_env(source, **args)
    envs.callback(interrupts.held()(env.close))
    return env


@functools.cache
def _say_once(warning: str) -> None:
    print(f"MuJoCo: {warning}", file=sys.stderr)


def _open_recorded(source: Source, envs: ExitStack) -> Recording:
    """A copy that renders if it can. To find that out must not take a copy of its own."""
    failure: Exception | str | None = None
    if _offers_frames(source):
        try:
            env = _open(source, envs, render_mode="rgb_array")
        except Exception as error:  # if rendering is not the cause, it is raised again below
            failure = error
        else:
            return Recording(env, can_diagnose(env), render=True)
    env = _open(source, envs)
    recording = Recording(env, can_diagnose(env), env.render_mode == "rgb_array")
    if env.render_mode is None and _declares_frames(env):
        failure = failure or "what makes the env has no render_mode parameter"
    recording.failure = failure
    return recording


def _declares_frames(env: Any) -> bool:
    return "rgb_array" in env.metadata.get("render_modes", ())


def _offers_frames(source: Source) -> bool:
    if getattr(source, "kwargs", {}).get("render_mode"):
        return False  # registered with a mode, which stays
    maker: Any = getattr(source, "entry_point", source)
    if isinstance(getattr(maker, "metadata", None), Mapping):
        return _declares_frames(maker)
    return is_simulator(source) or "render_mode" in inspect.signature(maker).parameters


def _drawable(source: Source) -> Source:
    """Gymnasium draws its classic tasks with pygame. holler's twins of them need only NumPy."""
    if isinstance(source, EnvSpec) and not source.kwargs and find_spec("pygame") is None:
        twin = f"holler/{source.id}"
        if twin in gym.registry and "classic_control" in source.entry_point.__module__:
            return find_env(twin)
    return source
