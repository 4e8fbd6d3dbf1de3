"""Each of Gymnasium's vector wrappers gives over holler's C what it gives over sync."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.spaces import Box, Dict
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space
from gymnasium.wrappers import vector
from vectors import AUTORESETS, started, with_sync

POLE, PENDULUM, TOY = "holler/CartPole-v1", "holler/Pendulum-v1", "holler/BabyToy-v0"


def shown_as(envs, change, space):
    changed = vector.TransformObservation(envs, change)
    changed.single_observation_space = space
    changed.observation_space = batch_space(space, envs.num_envs)
    return changed


def as_images(envs):
    def colour(bits):
        return (bits[..., None] * [250, 90, 30]).astype(np.uint8)

    return shown_as(envs, colour, Box(0, 255, (24, 24, 3), np.uint8))


def as_dicts(envs):
    space = Dict(a=envs.single_observation_space, b=envs.single_observation_space)
    return shown_as(envs, lambda obs: {"a": obs, "b": -obs}, space)


def resized(envs):
    pytest.importorskip("cv2")
    return vector.ResizeObservation(as_images(envs), (8, 8))


WRAPPERS = {
    "ClipAction": (PENDULUM, vector.ClipAction),
    "ClipReward": (PENDULUM, lambda e: vector.ClipReward(e, -3, -1)),
    "DictInfoToList": (TOY, vector.DictInfoToList),
    "DtypeObservation": (POLE, lambda e: vector.DtypeObservation(e, np.float64)),
    "FilterObservation": (PENDULUM, lambda e: vector.FilterObservation(as_dicts(e), ["b"])),
    "FlattenObservation": ("holler/Maze-v0", vector.FlattenObservation),
    "GrayscaleObservation": (TOY, lambda e: vector.GrayscaleObservation(as_images(e))),
    "NormalizeObservation": (POLE, vector.NormalizeObservation),
    "NormalizeReward": (PENDULUM, vector.NormalizeReward),
    "RecordEpisodeStatistics": (POLE, vector.RecordEpisodeStatistics),
    "RescaleAction": (PENDULUM, lambda e: vector.RescaleAction(e, np.float32(0), np.float32(1))),
    "RescaleObservation": (
        PENDULUM,
        lambda e: vector.RescaleObservation(e, np.float32(0), np.float32(1)),
    ),
    "ReshapeObservation": (POLE, lambda e: vector.ReshapeObservation(e, (2, 2))),
    "ResizeObservation": (TOY, resized),
    "TransformAction": (
        POLE,
        lambda e: vector.TransformAction(e, lambda a: (1 - a).astype(np.uint8)),
    ),
    "TransformObservation": (POLE, lambda e: vector.TransformObservation(e, np.negative)),
    "TransformReward": (POLE, lambda e: vector.TransformReward(e, np.negative)),
    "VectorizeTransformAction": (
        PENDULUM,
        lambda e: vector.VectorizeTransformAction(e, wrappers.ClipAction),
    ),
    "VectorizeTransformObservation": (
        TOY,
        lambda e: vector.VectorizeTransformObservation(e, wrappers.FlattenObservation),
    ),
    "VectorizeTransformReward": (
        PENDULUM,
        lambda e: vector.VectorizeTransformReward(e, wrappers.ClipReward, min_reward=-2),
    ),
}


def plain(value):
    """Nested lists and dicts of numbers, with the types of arrays and without episodes' times."""
    if isinstance(value, dict):
        return {key: plain(part) for key, part in value.items() if key != "t"}
    if isinstance(value, tuple | list) or getattr(value, "dtype", None) == np.dtype(object):
        return [plain(part) for part in value]
    return (str(value.dtype), value.tolist()) if hasattr(value, "dtype") else value


def record(wrap, envs):
    try:
        envs = wrap(envs)
    except (ValueError, AssertionError) as refusal:  # some wrappers need a certain autoreset mode
        assert envs.metadata["autoreset_mode"] is not AutoresetMode.NEXT_STEP
        return type(refusal)
    envs.action_space.seed(0)
    results = [plain(envs.reset(seed=3))]
    results += [plain(envs.step(envs.action_space.sample())) for _ in range(25)]
    envs.close()
    return results, envs.observation_space, envs.action_space, envs.closed


@pytest.mark.parametrize("mode", AUTORESETS)
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_wrapper_gives_what_it_gives_over_sync(wrapper, mode):
    name, wrap = WRAPPERS[wrapper]
    ours, sync = with_sync(name, 3, mode, max_episode_steps=11)
    assert record(wrap, ours) == record(wrap, sync)


def test_statistics_survive_a_reset_of_other_copies():
    envs = gym.make_vec(POLE, 3, autoreset_mode="Disabled")
    envs = vector.RecordEpisodeStatistics(envs)
    envs.reset(seed=0)
    envs.action_space.seed(0)
    ages, lengths = np.zeros(3, int), []
    for _ in range(100):
        ended = envs.step(envs.action_space.sample())[2]
        ages += 1
        if ended.any():
            lengths += ages[ended].tolist()
            ages[ended] = 0
            envs.reset(options={"reset_mask": ended})
    assert list(envs.length_queue) == lengths
    assert len(set(lengths)) > 3


def test_another_array_library_gets_the_same_values():
    pytest.importorskip("array_api_compat")
    xp = pytest.importorskip("array_api_strict")
    envs, bare = vector.ArrayConversion(started(PENDULUM, 2), np, xp), started(PENDULUM, 2)
    for got, wanted in zip(envs.step(xp.ones((2, 1)))[:4], bare.step([[1], [1]]), strict=False):
        assert got.__array_namespace__() is xp
        np.testing.assert_array_equal(np.from_dlpack(got), wanted, strict=True)


def test_a_window_shows_the_copies(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    pytest.importorskip("cv2")
    pygame = pytest.importorskip("pygame")
    envs = vector.HumanRendering(started(PENDULUM, 1, render_mode="rgb_array"))
    envs.reset(seed=0)
    shown = pygame.surfarray.array3d(envs.window).swapaxes(0, 1)
    np.testing.assert_array_equal(shown, envs.unwrapped.render()[0])
    envs.close()


def test_a_video_holds_the_copies_frames(tmp_path):
    pytest.importorskip("moviepy")
    envs = vector.RecordVideo(started(PENDULUM, 2, render_mode="rgb_array"), str(tmp_path / "v"))
    envs.reset(seed=0)
    envs.step(np.zeros((2, 1)))
    np.testing.assert_array_equal(envs.recorded_frames[-1], np.hstack(envs.unwrapped.render()))
    envs.close()
    assert list(tmp_path.glob("v/*.mp4"))
