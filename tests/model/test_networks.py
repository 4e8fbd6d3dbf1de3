"""The networks in C, against NumPy and against finite differences."""

import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from holler.data.transitions import Transitions
from holler.model._networks import Likelihood, Loss, Network, Optimiser, learn_together
from holler.model.ensemble import fit_ensemble
from holler.model.scales import Scales, singles


def in_numpy(network, inputs, weights):
    def rectify(x):
        t = np.clip(0.4 * x, -1, 1)
        return x * (0.5 + 0.75 * t - 0.25 * t**3)

    places = Network(*network.sizes, np.arange(len(weights), dtype=np.float32)).layers
    first, second, last, linear = (weights[layer.astype(int)] for layer in places)
    units = rectify(rectify(inputs @ first[:-1] + first[-1]) @ second[:-1] + second[-1])
    return units @ last[:-1] + last[-1] + inputs @ linear


@pytest.mark.parametrize("isa", ["baseline", "avx2", "avx512"])
@pytest.mark.parametrize(("inputs", "hidden", "rows"), [(1, 16, 1), (7, 32, 75), (23, 128, 131)])
def test_outputs_and_gradient_match_numpy(monkeypatch, isa, inputs, hidden, rows):
    monkeypatch.setenv("HOLLER_ISA", isa)
    rng, network = np.random.default_rng(0), Network(inputs, hidden, 1)
    network.weights[:] = rng.normal(0, 0.2, len(network.weights))
    x, y = singles(rng.normal(size=(rows, inputs))), singles(rng.normal(size=rows))
    weights = network.weights.astype(float)
    np.testing.assert_allclose(network(x), in_numpy(network, x, weights), atol=1e-4)

    optimiser = Optimiser(network, Loss())
    optimiser.learn(x, y, [np.arange(rows)], 0.0)
    for way in rng.normal(size=(5, len(weights))):
        up, down = (
            np.sum((in_numpy(network, x, weights + h * way) - y) ** 2) for h in (1e-6, -1e-6)
        )
        assert optimiser.gradient @ way == pytest.approx((up - down) / 4e-6, rel=2e-3)


def test_likelihood_finds_a_mean_a_spread_and_a_chance():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 8000)
    y = singles(x**2 + rng.normal(0, np.where(x > 0, 0.4, 0.1)), rng.random(8000) < 0.5 + 0.4 * x)
    network = Network.random(1, 32, 4, rng)
    batches = rng.integers(8000, size=(2000, 128))
    Optimiser(network, Likelihood([0, 1])).learn(singles(x), y, batches, np.linspace(0.01, 0, 2000))
    mean, log_odds, log_spread, _ = network(singles([-0.6, 0.6])).T
    np.testing.assert_allclose(mean, 0.36, atol=0.04)
    np.testing.assert_allclose(np.exp(log_spread), [0.1, 0.4], rtol=0.15)
    np.testing.assert_allclose(1 / (1 + np.exp(-log_odds)), [0.26, 0.74], atol=0.05)


def test_a_batch_out_of_range_is_refused():
    rows = np.zeros((3, 1), np.float32)
    with pytest.raises(IndexError, match="not there"):
        Optimiser(Network(1, 16, 1), Loss()).learn(rows, rows, [[3]], 0.1)


def test_the_ensemble_predicts_unseen_steps_and_prefers_the_trend_for_a_polynomial():
    rng = np.random.default_rng(0)
    x, u = rng.uniform(-1, 1, (400, 2)), rng.uniform(-1, 1, (400, 1))
    after = x + 0.1 * np.column_stack([x[:, 1] * u[:, 0], x[:, 0] ** 2])
    log = Transitions(x, u, after)[:200]
    model = fit_ensemble(log, singles(u[:200]), Scales.of(log), None, rng)
    states = model.outcomes(x[200:], singles(u[200:]))[..., :2].mean(axis=0)
    np.testing.assert_allclose(model.scales.observations(states), after[200:], atol=2e-3)
    assert model.trend_share.min() > 0.8


@pytest.mark.parametrize("isa", ["baseline", "avx2", "avx512", "widest"])
@pytest.mark.parametrize("hidden", [32, 48, 96, 128])
def test_every_shape_learns_by_the_gradient_and_adam(monkeypatch, isa, hidden):
    monkeypatch.setenv("HOLLER_ISA", isa)  # only the widest may round to 16 bits
    rng, error = np.random.default_rng(hidden), 1e-2 if isa == "widest" else 1e-4
    for inputs, rows in ((15, 64), (16, 3), (192, 150)):
        network = Network(inputs, hidden, 1)
        network.weights[:] = rng.normal(0, 0.1, len(network.weights))
        x, y = singles(rng.normal(size=(rows, inputs))), singles(rng.normal(size=rows))
        weights, optimiser = network.weights.astype(float), Optimiser(network, Loss(), 0.5, 0.3)
        first, _, _, linear = Network(*network.sizes, np.arange(len(weights))).layers
        optimiser.learn(x, y, [rng.permutation(rows)], 0.01)
        gradient = optimiser.gradient
        for way in rng.normal(size=(3, len(weights))):
            up, down = (
                np.sum((in_numpy(network, x, w) - y) ** 2) / 2
                + 0.3 * rows * np.sqrt(1e-6 + np.sum(w[first[:-1].astype(int)] ** 2, axis=1)).sum()
                + 0.3 * rows * np.sqrt(1e-6 + w[linear.astype(int)] ** 2).sum()
                for w in (weights + 1e-6 * way, weights - 1e-6 * way)
            )
            assert abs(gradient @ way - (up - down) / 2e-6) < 2 * error * np.linalg.norm(gradient)
        moved = abs(gradient) > 1e-3
        after = 0.995 * (weights - 0.001 * np.sign(gradient))
        np.testing.assert_allclose(network.weights[moved], after[moved], atol=4e-6)


def test_threads_change_no_bit(monkeypatch):
    x = singles(np.random.default_rng(0).normal(size=(9001, 5)))
    y = singles(np.sin(x.sum(axis=1)))

    def fitted(threads, learn):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        rng = np.random.default_rng(1)
        networks = [Network.random(5, hidden, 1, rng) for hidden in (16, 64, 128)]
        learn(
            [
                (Optimiser(network, Loss()), x, y, rng.integers(len(x), size=(steps, 70)), 0.01)
                for network, steps in zip(networks, (300, 7, 40), strict=True)
            ]
        )
        return [network(x) for network in networks]

    def on_python_threads(lessons):
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(Optimiser.learn, *zip(*lessons, strict=True)))

    alone = fitted("1", lambda lessons: [Optimiser.learn(*lesson) for lesson in lessons])
    assert np.std(alone[0] - y) < 0.8 * np.std(y)
    np.testing.assert_equal(fitted("3", learn_together), alone)
    np.testing.assert_equal(fitted("1", on_python_threads), alone)


def test_one_network_cannot_take_two_lessons_at_once():
    network, rows = Network(1, 16, 1), np.zeros((3, 1), np.float32)
    with pytest.raises(ValueError, match="different networks"):
        learn_together([(Optimiser(network, Loss()), rows, rows, [[0]], 0.1) for _ in range(2)])


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer's signal")
def test_a_signal_stops_learning_midway():
    network, rows = Network(1, 128, 1), np.ones((1, 1), np.float32)
    optimiser, steps = Optimiser(network, Loss()), 200_000
    rates = np.append(np.zeros(steps - 1), 1)  # only the last step would change anything
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
        with pytest.raises(KeyboardInterrupt):
            optimiser.learn(rows, rows, np.zeros((steps, 1), np.int32), rates)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    assert optimiser.gradient.any()
    assert not network.weights.any()
