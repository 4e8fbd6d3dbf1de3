"""scikit-learn's own checks.

They fit on a table of points and class labels, from which neither metric can learn. So each check
that needs a fit runs on a subclass that makes steps or triplets of those points, and nothing more.
"""

import numpy as np
import pytest
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.validation import check_array

from holler import Holler, LogDetMetric

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")


class HollerOnPoints(Holler):
    """Pushes each point three ways, in steps that bend with place. Other input goes as it came."""

    def fit(self, X, y=None):
        if y is None:
            return super().fit(X)
        try:
            points = check_array(X, dtype=np.float64)
        except (ValueError, TypeError):
            return super().fit(X, X)
        starts = np.resize(points, (max(len(points), 60), points.shape[1]))
        pushes = np.random.default_rng(0).integers(3, size=len(starts))
        ends = starts + (pushes[:, None] + np.sin(starts)) / 10
        return super().fit(starts, ends, actions=pushes)


class LogDetOnPoints(LogDetMetric):
    """Makes each row of a table the anchor of a triplet."""

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = True
        return tags

    def fit(self, X, y=None):
        return super().fit(triplets(X))

    def partial_fit(self, X, y=None):
        return super().partial_fit(triplets(X)) if hasattr(self, "components_") else self.fit(X)

    def decision_function(self, X):
        return super().decision_function(triplets(X))

    def score(self, X, y=None):
        return super().score(X)


def triplets(X):
    points = check_array(X, ensure_all_finite=False)
    return np.stack([points, points + 1, 2 * points + 3], axis=1)


# Each passes on HollerOnPoints, below.
CANNOT_APPLY = dict.fromkeys(
    [
        "check_dict_unchanged",
        "check_dont_overwrite_parameters",
        "check_dtype_object",
        "check_estimators_dtypes",
        "check_estimators_fit_returns_self",
        "check_estimators_nan_inf",
        "check_estimators_overwrite_params",
        "check_estimators_pickle",
        "check_f_contiguous_array_estimator",
        "check_fit2d_1sample",
        "check_fit2d_predict1d",
        "check_fit_check_is_fitted",
        "check_fit_idempotent",
        "check_fit_score_takes_y",
        "check_methods_sample_order_invariance",
        "check_methods_subset_invariance",
        "check_n_features_in",
        "check_n_features_in_after_fitting",
        "check_pipeline_consistency",
        "check_positive_only_tag_during_fit",
        "check_readonly_memmap_input",
        "check_transformer_data_not_an_array",
        "check_transformer_general",
        "check_transformer_preserve_dtypes",
    ],
    "its y is one column of labels, where Holler needs next observations as wide as X",
) | {"check_fit2d_1feature": "it has 10 rows, and Holler needs 30"}


@parametrize_with_checks([Holler()], expected_failed_checks=lambda _: CANNOT_APPLY)
def test_holler_passes_the_checks_that_apply(estimator, check):
    check(estimator)


def test_the_tags_say_what_fit_takes():
    steps, triplets = get_tags(Holler()), get_tags(LogDetMetric())
    assert steps.target_tags.required and steps.target_tags.multi_output
    assert get_tags(Holler(seed=None)).non_deterministic and not steps.non_deterministic
    # scikit-learn has no checks for these, so LogDetMetric is checked through its subclass alone.
    assert triplets.input_tags.three_d_array and not triplets.input_tags.two_d_array
    assert not triplets.target_tags.required


@parametrize_with_checks([HollerOnPoints(), LogDetOnPoints()])
def test_every_check_passes_on_data_of_the_right_kind(estimator, check):
    check(estimator)
