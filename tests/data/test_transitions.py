import copy
import pickle

import numpy as np
import pandas as pd
import pytest

from holler import Transitions
from holler.data.transitions import extremes_of, replaced

FIELDS = {
    "observations": [0, 1, 2, 3, 9],
    "actions": [0, 1, 0, 1, -1],
    "next_observations": [1, 2, 3, 4, 8],
    "rewards": [1, 2, 3, 4, 5],
    "terminated": [0, 1, 0, 0, 0],
}


def make(**changes):
    return Transitions(**FIELDS | changes)


def test_flags_and_breaks_end_episodes():
    log = make()
    assert log.episodes.tolist() == [0, 0, 1, 1, 2]
    assert log.episode_lengths.tolist() == [2, 2, 1]
    assert log.episode_returns.tolist() == [3, 7, 5]
    assert make(truncated=[1, 0, 0, 0, 0]).episode_lengths.tolist() == [1, 1, 2, 1]
    with pytest.raises(ValueError, match="no rewards"):
        _ = make(rewards=None).episode_returns


@pytest.mark.parametrize(
    ("actions", "kind", "shape"),
    [
        ([0.0, 1, 2, 1, 0], "i", (5,)),
        ([[0], [1], [2], [1], [0]], "i", (5,)),
        ([True] * 5, "i", (5,)),
        (pd.Series(list("abcab")), "U", (5,)),
        ([0.5, 1, 2, 1, 0], "f", (5, 1)),
        (np.zeros((5, 1)), "f", (5, 1)),
        (np.zeros((5, 2), dtype=int), "f", (5, 2)),
    ],
)
def test_kinds_of_action(actions, kind, shape):
    log = make(actions=actions)
    assert (log.actions.dtype.kind, log.actions.shape) == (kind, shape)
    assert log.discrete == log[1:3].discrete == (kind != "f")


def test_selection():
    log = make(names=["x"])
    assert log[1:4].rewards.tolist() == [2, 3, 4]
    assert log[log.episodes == 1].observations.tolist() == [[2], [3]]
    assert log[-1].actions.tolist() == [-1]
    assert log[::2].observations.flags.c_contiguous
    assert log[[4, 0]].names == ("x",)
    assert log[:0].episode_lengths.size == log[:0].episode_returns.size == 0


def test_immutable_even_after_pickling():
    source = np.arange(5.0)
    log = make(observations=source)
    source[0] = 7
    for twin in (log, log[:3], copy.deepcopy(log), pickle.loads(pickle.dumps(log))):
        assert twin.observations[0, 0] == 0
        with pytest.raises(ValueError, match="read-only"):
            twin.observations[0] = 1
        with pytest.raises(AttributeError, match="immutable"):
            twin.rewards = None


def test_data_frames_bring_names_and_match_by_them():
    frame = pd.DataFrame({"x": [1, 2], "v": [3, 4]}, index=[5, 0])
    log = Transitions(frame, [0, 1], frame[["v", "x"]] + 1)
    assert log.names == ("x", "v")
    assert log.changes.tolist() == [[1, 1], [1, 1]]


def test_changes_go_the_short_way_round():
    log = Transitions([[359, 359], [2, 2]], [0, 0], [[2, 2], [350, 350]], periods=[360, 0])
    assert log.changes.tolist() == [[3, -357], [-12, 348]]
    assert log.episode_lengths.tolist() == [2]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"observations": [0, 1, np.nan, 3, 4]}, "observations must be finite, but row 2"),
        ({"observations": list("abcde")}, "real numbers"),
        ({"observations": np.ones(5, dtype=complex)}, "real numbers"),
        ({"next_observations": np.zeros((5, 2))}, r"\(5, 1\), but next_observations \(5, 2\)"),
        ({"actions": [0, 1]}, "5 observations, but actions"),
        ({"actions": ["a", None, "b", "a", "b"]}, "row 1 holds None"),
        ({"actions": [0, 1, np.inf, 0, 0]}, "actions must be finite"),
        ({"rewards": [1]}, r"rewards must have shape \(5,\)"),
        ({"terminated": [0, 2, 0, 0, 0]}, "true or false, but row 1"),
        ({"names": ["x", "y"]}, "2 names"),
        ({"periods": [-1]}, "negative"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(ValueError, match=message):
        make(**changes)


def test_action_names():
    assert make().action_names is None
    assert make(action_names="gear").action_names == ("gear",)
    log = make(actions=pd.DataFrame({"left": np.ones(5), "right": np.zeros(5)}))
    for same in (log, log[1:], log[[0]], pickle.loads(pickle.dumps(log))):
        assert same.action_names == ("left", "right")
    with pytest.raises(ValueError, match="there are 1 action columns, but 2 names"):
        make(action_names=["left", "right"])


def test_a_copy_shares_its_readings_and_checks_what_is_new():
    log = Transitions(**FIELDS)
    assert len(log.episode_lengths) == 3
    cut = replaced(log, truncated=np.ones(5))
    assert cut.observations is log.observations and len(cut.episode_lengths) == 5
    assert extremes_of(log).tolist() == [[0], [9]]
    assert extremes_of(replaced(log, observations=np.full(5, 4))).tolist() == [[1], [8]]
    with pytest.raises(ValueError, match="rewards must have shape"):
        replaced(log, rewards=[1])
