import numpy as np
import pytest
from scipy import stats

from holler.report import statistics


@pytest.fixture(params=range(6))
def pair(request):
    rng = np.random.default_rng(request.param)
    n, m = rng.integers(2, 30, 2)
    return rng.normal(0, 3, n).round(), rng.normal(1, 6, m).round()  # rounding makes ties


def test_point_statistics_equal_scipy(pair):
    a, b = pair
    assert statistics.standard_error(a) == pytest.approx(stats.sem(a))
    assert statistics.welch(a, b) == pytest.approx(stats.ttest_ind(a, b, equal_var=False).pvalue)
    assert statistics.iqm(a) == pytest.approx(stats.trim_mean(a, 0.25))
    chance = stats.mannwhitneyu(a, b).statistic / (len(a) * len(b))
    assert statistics.improvement_interval([(a, b)]).value == pytest.approx(chance)


def test_a_band_is_the_interval_of_each_of_its_points(pair):
    runs = np.c_[pair[0], pair[0] ** 2, np.ones(len(pair[0]))]
    each = [statistics.mean_interval(column) for column in runs.T]
    np.testing.assert_allclose(statistics.mean_interval(runs), np.transpose(each), atol=1e-12)


def test_intervals_agree_with_scipys_bootstrap(monkeypatch):
    monkeypatch.setattr(statistics, "RESAMPLES", 20_000)
    a, b = np.random.default_rng(1).exponential(size=(2, 30))

    def chance(a, b, axis):
        return (a[..., None] > b[..., None, :]).mean(axis=(-1, -2))

    def trimmed(a, axis):
        return stats.trim_mean(a, 0.25, axis=axis)

    for ours, data, statistic in [
        (statistics.mean_interval(a), [a], np.mean),
        (statistics.iqm_interval(a), [a], trimmed),
        (statistics.improvement_interval([(a, b)]), [a, b], chance),
    ]:
        result = stats.bootstrap(
            data, statistic, n_resamples=20_000, method="percentile", random_state=0
        )
        low, high = result.confidence_interval
        np.testing.assert_allclose(ours[1:], [low, high], atol=0.025 * (high - low))


def test_intervals_across_tasks_resample_each_task_on_its_own():
    assert statistics.iqm_interval(np.zeros(4), np.ones(4)) == (0.5, 0.5, 0.5)
    pairs = [(np.ones(3), np.zeros(5)), (np.ones(4), np.ones(2))]
    assert statistics.improvement_interval(pairs) == (0.75, 0.75, 0.75)


def test_holm_follows_its_definition():
    adjusted = statistics.holm([0.04, 0.01, np.nan, 0.03, 0.005])
    np.testing.assert_allclose(adjusted, [0.06, 0.03, np.nan, 0.06, 0.02])
    np.testing.assert_allclose(statistics.holm([0.5, 0.01], tests=10), [1, 0.1])


def test_too_few_or_equal_trials_claim_nothing_false():
    assert np.isnan([statistics.welch([1], [1, 2]), statistics.standard_error([1])]).all()
    assert np.isnan(statistics.iqm_interval(np.array([3.0]))[1:]).all()
    assert statistics.welch([0.1] * 3, [0.1] * 7) == 1
    assert statistics.welch([1, 1], [2, 2]) == 0
