"""One greedy episode of a trained agent, as observations and as an animation."""

import io
import itertools
import os
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from holler.runtime.base import BaseAgent

LONGEST_EPISODE = 1000  # where the environment sets no limit
MAX_FRAMES = 120
FRAME_SIZE = 520, 370


def greedy_episode(agent: Any, env: Any, seed: int) -> Iterator[Any]:
    """The observations of one greedy episode."""
    obs, info = env.reset(seed=seed)
    for _ in range(LONGEST_EPISODE):
        yield obs
        mask = {"action_mask": info.get("action_mask")} if isinstance(agent, BaseAgent) else {}
        action, _ = agent.predict(obs, deterministic=True, **mask)
        obs, _, terminated, truncated, info = env.step(action)
        if terminated or truncated:
            break
    yield obs


def animate(agent: Any, make_env: Callable[..., Any], seed: int, length: int) -> dict[str, Any]:
    """A GIF of a greedy episode, or the reason that there is none."""
    from PIL import Image

    for name in ("SDL_VIDEODRIVER", "SDL_AUDIODRIVER"):  # pygame needs no screen or speaker
        os.environ.setdefault(name, "dummy")
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    stride, frames = -(-length // MAX_FRAMES), []
    try:
        with warnings.catch_warnings(action="ignore"):
            env = make_env(render_mode="rgb_array")
            steps = greedy_episode(agent, env, seed)
            for _ in itertools.islice(steps, 0, stride * MAX_FRAMES, stride):
                frames.append(Image.fromarray(np.asarray(env.render())).convert("RGB"))
                frames[-1].thumbnail(FRAME_SIZE)
    except Exception as error:  # a picture is never worth the run
        return {"no_animation": f"{type(error).__name__}: {error}"}
    pause = int(np.clip(1000 * stride / (env.metadata.get("render_fps") or 30), 20, 250))
    pauses = [pause] * (len(frames) - 1) + [1000]
    first, *rest = (frame.quantize(64, Image.Quantize.FASTOCTREE) for frame in frames)
    with io.BytesIO() as buffer:
        first.save(buffer, "GIF", save_all=True, append_images=rest, duration=pauses, loop=0)
        return {"animation": np.frombuffer(buffer.getvalue(), np.uint8)}
