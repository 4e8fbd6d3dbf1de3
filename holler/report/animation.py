"""Record a trained agent's episodes, and make an animation of the first."""

import io
import os
import warnings
from copy import deepcopy
from typing import Any

import numpy as np

from holler.runtime.driver import Env
from holler.runtime.ledger import Ledger

MAX_FRAMES = 120
FRAME_SIZE = 600, 400  # that of most classic tasks, which then need no resampling


class Recording(Ledger):
    """Keeps each episode's observations if `observe`, and frames of the first if `render`.

    Attributes
    ----------
    episodes : list of list
        The observations.
    actions : list
        Those of the first episode.
    length : int
        The steps of the latest episode.
    ended : bool
        Whether the environment has ended that one.
    failure : Exception, str or None
        Why there are no frames.
    """

    def __init__(self, env: Env, observe: bool, render: bool) -> None:
        super().__init__(env)
        self.episodes: list[list[Any]] = []
        self.actions: list[Any] = []
        self.length, self.ended = 0, False
        self.failure: Exception | str | None = None
        self._observe, self._render, self._stride = observe, render, 1
        self._frames: list[Any] = []

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        result = super().reset(seed=seed, options=options)
        self.episodes.append([])
        self.length, self.ended = 0, False
        self._keep(result[0])
        return result

    def step(self, action: Any) -> Any:
        result = super().step(action)
        self.length, self.ended = self.length + 1, bool(result[2] or result[3])
        if len(self.episodes) == 1:
            self.actions.append(deepcopy(action))
        self._keep(result[0])
        return result

    def _keep(self, obs: Any) -> None:
        if self._observe:
            self.episodes[-1].append(deepcopy(obs))  # an env may reuse one array
        if self._render and len(self.episodes) == 1 and self.length % self._stride == 0:
            try:
                self._frames.append(_frame(self.env))
            except Exception as error:  # a picture is never worth the run
                self.failure, self._render = error, False
            if len(self._frames) > MAX_FRAMES:  # nobody knows how long the episode will be
                self._frames, self._stride = self._frames[::2], 2 * self._stride

    def animation(self) -> dict[str, Any]:
        """The GIF, or the reason that there is none, as the report reads them."""
        from PIL import Image

        if self.failure is not None:
            return {"no_animation": _reason(self.failure)}
        if not self._frames:
            return {}
        pause = int(np.clip(1000 * self._stride / (self.metadata.get("render_fps") or 30), 20, 250))
        pauses = [pause] * (len(self._frames) - 1) + [1000]
        first, *rest = (frame.quantize(64, Image.Quantize.FASTOCTREE) for frame in self._frames)
        with io.BytesIO() as buffer:
            first.save(buffer, "GIF", save_all=True, append_images=rest, duration=pauses, loop=0)
            return {"animation": np.frombuffer(buffer.getvalue(), np.uint8)}


def _frame(env: Env) -> Any:
    from PIL import Image

    for name in ("SDL_VIDEODRIVER", "SDL_AUDIODRIVER"):  # pygame needs no screen or speaker
        os.environ.setdefault(name, "dummy")
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    with warnings.catch_warnings(action="ignore"):
        frame = Image.fromarray(np.asarray(env.render())).convert("RGB")
    frame.thumbnail(FRAME_SIZE)
    return frame


def _reason(error: Exception | str) -> str:
    if isinstance(error, str):
        return error
    if getattr(error.__cause__ or error, "name", None) == "pygame":
        return "drawing needs pygame, which holler's extra classic-control installs"
    if "OpenGL" in str(error):
        return "MuJoCo needs a screen or, with that library installed, MUJOCO_GL=egl or osmesa"
    return f"rendering failed with {type(error).__name__}: {error}"
