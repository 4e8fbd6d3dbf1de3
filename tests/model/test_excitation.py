"""Which logs show what their action does, on a plant whose truth is known."""

import numpy as np
import pytest
from scipy import signal

import holler
from holler.model.excitation import is_step_test, require_excitation


def run(law, seed, noise=0.1):
    """A log of x' = 0.95x + 0.5u + noise, where law(x, t, rng, memory) gives u."""
    rng, memory = np.random.default_rng(seed), {}
    x, u = np.zeros((1001, 1)), np.zeros((1000, 1))
    for t in range(1000):
        u[t] = law(x[t, 0], t, rng, memory)
        x[t + 1] = 0.95 * x[t] + 0.5 * u[t] + noise * rng.normal()
    return holler.Transitions(x[:-1], u, x[1:])


def pi(error, memory):
    memory["sum"] = memory.get("sum", 0) + error
    return 0.4 * error + 0.08 * memory["sum"]


FEEDBACK = {
    "proportional": lambda x, *_: -0.8 * x,
    "rounded": lambda x, *_: round(-0.8 * x, 2),
    "curved": lambda x, *_: -0.5 * np.tanh(4 * x),
    "integral": lambda x, t, rng, memory: pi(-x, memory),
    "too faint a dither": lambda x, t, rng, _: -0.8 * x + 0.002 * rng.normal(),
}
INFORMATIVE = {
    "random": lambda x, t, rng, _: rng.uniform(-1, 1),
    "steps": lambda x, t, *_: [0, 1, -1, 0.5, 0][t // 200],
    "sweep": lambda x, t, *_: np.sin(2e-4 * t**2),
    "dither": lambda x, t, rng, _: -0.8 * x + 0.08 * rng.normal(),
    "set-points": lambda x, t, rng, memory: pi([0, 1, -1, 0.5, 2][t // 200] - x, memory),
}


@pytest.mark.parametrize(("seed", "glance"), [(20, 3000), (21, 3000), (22, 3000), (23, 300)])
@pytest.mark.parametrize("name", [*FEEDBACK, *INFORMATIVE])
def test_only_pure_feedback_is_refused(name, seed, glance, monkeypatch):
    monkeypatch.setattr("holler.model.excitation.GLANCE", glance)  # less makes this a long log
    try:
        require_excitation(run((FEEDBACK | INFORMATIVE)[name], seed), [0])
    except holler.InsufficientData as error:
        assert name in FEEDBACK and "record it with random moves" in str(error)
    else:
        assert name in INFORMATIVE


@pytest.mark.parametrize(
    ("second", "words"),
    [(lambda u: 0 * u + 1, "fan is always 1"), (lambda u: 2 * u, "heater follows.*other actions")],
)
def test_each_action_must_move_on_its_own(second, words):
    log = run(INFORMATIVE["random"], 0)
    both = np.c_[log.actions, second(log.actions)]
    log = holler.Transitions(
        log.observations, both, log.next_observations, action_names=["heater", "fan"]
    )
    with pytest.raises(holler.InsufficientData, match=words):
        require_excitation(log, [0])


def test_two_actions_may_step_at_the_same_moments():
    """So few levels of one are always some bent function of the other's."""
    heat = np.repeat([[0.0, 90], [60, 0], [20, 30], [100, 100], [40, 5], [80, 40]], 90, axis=0)
    warmth = signal.lfilter([0.03], [1, -0.97], heat @ [[0.6, 0.1], [0.1, 0.3]], axis=0)
    seen = np.vstack([[0, 0], warmth]) + np.random.default_rng(0).normal(0, 0.1, (541, 2))
    require_excitation(holler.Transitions(seen[:-1], heat, seen[1:]), [0, 1])


@pytest.mark.parametrize("levels", [[0, 1, 0], [0, 1, 1, 1, 0, 0, -1, -1]])
def test_a_bump_test_is_enough_for_a_model_with_history(levels):
    steps, rng = np.repeat(levels, 800 // len(levels)), np.random.default_rng(0)
    seen = signal.lfilter([0, 0.02], [1, -0.98], np.append(steps, 0))
    seen += rng.normal(0, 0.01, len(seen))
    model = holler.Model(seed=0).fit(holler.Transitions(seen[:-1], steps + 0.5, seen[1:]))
    assert float(model.equations().split()[2]) == pytest.approx(1, abs=0.03)


def test_rare_moves_are_no_step_test_if_a_reading_or_another_action_jumps_alike():
    seen, calm = np.repeat([0.0, 1, 0, -1, -2, -1], 100), np.linspace(0, 1, 600)
    assert not is_step_test(holler.Transitions(seen[:-1], -0.8 * seen[:-1], seen[1:]), [0])
    assert not is_step_test(holler.Transitions(calm[:-1], np.c_[seen, seen][1:], calm[1:]), [0])
