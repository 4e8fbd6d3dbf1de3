import pickle

import numpy as np
import pytest

import holler

DRAWS = {
    "grid": lambda rng, shape: rng.integers(-8, 9, shape).astype(float),
    "bits": lambda rng, shape: rng.integers(0, 2, shape).astype(float),
    "reals": lambda rng, shape: rng.normal(size=shape),
    "mostly bytes": lambda rng, shape: rng.integers(0, 256, shape) + (rng.random(shape) < 1e-4) / 2,
    "huge": lambda rng, shape: rng.integers(-9, 9, shape) * 2.0**600,
    "tiny": lambda rng, shape: rng.integers(-9, 9, shape) * 2.0**-600,
}


@pytest.mark.parametrize("kind", DRAWS)
@pytest.mark.parametrize("dim", [1, 2, 6, 7, 37])
def test_random_calls_agree_with_a_dict_and_brute_force(kind, dim):
    rng = np.random.default_rng(dim)
    cases, expected = holler.CaseBase(dim), {}
    for _ in range(40):
        states = DRAWS[kind](rng, (rng.integers(0, 60), dim))
        if expected and len(states):
            states[0] = list(expected)[rng.integers(len(expected))]
        call = rng.choice(["retain", "replace", "lookup", "nearest", "pickle"])
        if call in ("retain", "replace"):
            values = rng.normal(size=len(states))
            cases.retain(states, values, replace=call == "replace")
            for state, value in zip(map(tuple, states), values, strict=True):
                expected[state] = (
                    value if call == "replace" else max(expected.get(state, -9), value)
                )
        elif call == "lookup":
            wanted = [expected.get(tuple(state), 99) for state in states]
            assert cases.lookup(states, default=99).tolist() == wanted
        elif call == "nearest":
            k, stored = int(rng.choice([2, 5, 150])), np.reshape(list(expected), (-1, dim))
            gaps = abs(states[:, None] - stored).cumsum(axis=2)[..., -1]
            gaps = np.hstack([gaps, np.full((len(states), k), np.inf)])
            order = gaps.argsort(axis=1, kind="stable")[:, :k]
            distances, indices = cases.nearest(states, k)
            np.testing.assert_array_equal(indices, np.minimum(order, len(stored)))
            np.testing.assert_array_equal(distances, np.take_along_axis(gaps, order, 1))
        else:
            cases = pickle.loads(pickle.dumps(cases))
    assert list(map(tuple, cases.states)) == list(expected)
    assert cases.values.tolist() == list(expected.values())


def test_one_state_gives_plain_numbers():
    cases = holler.CaseBase(2)
    assert cases.nearest([0, 0]) == (np.inf, 0) and np.isnan(cases.lookup([0, 0]))
    cases.retain([0.0, 1], 5)
    assert cases.nearest([2, 2]) == (3, 0) and cases.lookup([-0.0, 1]) == 5
    assert [0, 1] in cases and [1, 0] not in cases


@pytest.mark.parametrize(
    ("states", "values", "words"),
    [
        ([[1, 1], [2, 2], [np.nan, 3]], [1, 2, 3], "state in row 2"),
        ([[1, 1], [2, 2]], [1, np.inf], "value in row 1"),
        ([[1, 1, 1]], [1], r"shape \(\.\.\., 2\)"),
        ([[1, 1], [2, 2]], [1, 2, 3], "one a state"),
    ],
)
def test_a_bad_batch_stores_nothing(states, values, words):
    cases = holler.CaseBase(2)
    with pytest.raises(ValueError, match=words):
        cases.retain(states, values)
    assert len(cases) == 0


def test_bad_sizes_are_refused():
    with pytest.raises(ValueError, match="at least one number"):
        holler.CaseBase(0)
    for k in 0, 5000:
        with pytest.raises(ValueError, match="k must be"):
            holler.CaseBase(1).nearest([0], k)
