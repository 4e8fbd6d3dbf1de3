"""Holler: a distance between states, learned from transitions."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import Tags

from holler._checks import whole
from holler.data.arrays import Floats
from holler.data.faults import Mask, sound_steps
from holler.data.transitions import Transitions
from holler.metric import default, paper, revised
from holler.metric.base import Mahalanobis, check_rates
from holler.metric.inputs import as_transitions
from holler.metric.sample import Sample, in_runs

RECIPES = ("default", "paper", "revised")


class Holler(Mahalanobis):
    """Learn from transitions which states are alike.

    The default recipe has nothing to tune. It drops the columns that carry no state, learns how
    much the others and their mixtures matter, and scales the result for `FittedRMax`.

    Parameters
    ----------
    recipe : {"default", "paper", "revised"}
        "paper" is Algorithms 1 to 3 of Taylor, Kulis and Sha, which depend on the columns' units.
        "revised" changes their triplets and rate as far as is needed for the paper's results.
    action : int or str, optional
        Learn from this discrete action alone. Otherwise all actions are pooled into one metric.
    eta, decay : float
        For the paper's recipe: the learning rate, and its decay as in `LogDetMetric`.
    num_pts : int
        For the paper's recipe: how many steps either side of an anchor may join its triplets.
    passes : int
        For the paper's recipe: how many times it goes through the log.
    seed : int, optional
        For the default recipe's order of triplets, and its sample of a long log.

    Attributes
    ----------
    components_ : ndarray of shape (k, d)
        G, with W = GᵀG, in the columns' own units. It has a row for each direction that is kept.
    feature_importances_ : ndarray of shape (d,)
        Each column's share of the diagonal of W, once standardised. They sum to 1. These are the
        distance's weights, and no ranking: ``holler metric`` measures what each column predicts.
    dropped_ : dict of int to str
        Why each dropped column was dropped.
    held_out_errors_ : dict of str to float
        For the "learned", "standardised" and "euclidean" metrics: the mean squared error of
        predicting held-out changes in the kept columns from three neighbours, as a share of their
        variance. Empty for the other recipes, which hold nothing out.
    n_triplets_ : int
        How many triplets it learned from.

    Examples
    --------
    >>> import holler
    >>> log = holler.collect("holler/MountainCarIrrelevant-v0", episodes=1, seed=0)
    >>> metric = Holler().fit(log)
    >>> metric.dropped_
    {2: 'noise'}
    >>> metric.transform(log.observations).shape
    (500, 2)
    """

    _KIND = "Holler"
    feature_importances_: Floats
    dropped_: dict[int, str]
    held_out_errors_: dict[str, float]

    def __init__(
        self,
        recipe: str = "default",
        *,
        action: int | str | None = None,
        eta: float = 0.05,
        decay: float = 0.0,
        num_pts: int = 10,
        passes: int = 2,
        seed: int | None = 0,
    ) -> None:
        self.recipe = recipe
        self.action = action
        self.eta = eta
        self.decay = decay
        self.num_pts = num_pts
        self.passes = passes
        self.seed = seed

    def fit(
        self,
        X: Transitions | ArrayLike,
        y: ArrayLike | None = None,
        *,
        actions: ArrayLike | None = None,
        rewards: ArrayLike | None = None,
        terminated: ArrayLike | None = None,
    ) -> Self:
        """Learn from `Transitions`, or from observations X and next observations y.

        Keep the rows in the order in which they happened: it helps to tell state from junk.
        Steps that hold a fault code, such as −999, are left out.
        """
        self._check_settings()
        log = as_transitions(X, y, actions, rewards, terminated)
        sound = sound_steps(log)
        chosen = self._chosen(log) & sound
        if self.recipe == "paper":
            settings = paper.Settings(self.eta, self.decay, self.num_pts, self.passes)
            learned = default.Learned(*paper.learn(log, chosen, settings), {}, {})
        elif self.recipe == "revised":
            learned = default.Learned(*revised.learn(log, chosen), {}, {})
        else:
            learned = default.learn(default.select(log, sound, chosen, self.seed))
        return self._take(learned, log, sound)

    @classmethod
    def _of(cls, selection: default.Selection) -> Self:
        """Finish a fit whose columns have been chosen."""
        return cls()._take(default.learn(selection), selection.log, selection.sound)

    def _take(self, learned: default.Learned, log: Transitions, sound: Mask) -> Self:
        self._adopt(learned.factor, log.names)
        self.feature_importances_ = _importances(
            learned.factor, Sample.of(log, in_runs(sound, 100_000))
        )
        self.n_triplets_, self.dropped_, self.held_out_errors_ = learned[1:]
        return self

    def fit_per_action(self, log: Transitions) -> dict[int | str, Self]:
        """Return a fitted copy for each discrete action, leaving this one as it is."""
        log = as_transitions(log)
        if not log.discrete:
            raise ValueError("a metric for each action needs discrete ones: these are continuous")
        labels = np.unique(log.actions).tolist()
        return {label: clone(self).set_params(action=label).fit(log) for label in labels}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        tags.target_tags.single_output = False  # y is as wide as X
        tags.non_deterministic = self.seed is None and self.recipe == "default"
        return tags

    def _check_settings(self) -> None:
        if self.recipe not in RECIPES:
            raise ValueError(f"recipe must be 'default', 'paper' or 'revised', not {self.recipe!r}")
        check_rates(self.eta, self.decay)
        whole(self.num_pts, "num_pts", 1, 100)
        whole(self.passes, "passes", 1, 1000)
        if self.recipe != "paper":
            for name, usual in paper.Settings._field_defaults.items():
                if getattr(self, name) != usual:
                    raise ValueError(f"{name} is for recipe='paper': the others set their own")

    def _chosen(self, log: Transitions) -> Mask:
        if self.action is None:
            return np.ones(len(log), dtype=bool)
        if not log.discrete:
            raise ValueError(f"action={self.action!r} needs discrete actions: these are continuous")
        if self.action not in (labels := np.unique(log.actions).tolist()):
            raise ValueError(f"the log never takes action {self.action!r}, only {labels[:20]}")
        return log.actions == self.action

    def _findings(self) -> dict[str, Any]:
        return super()._findings() | {
            "importances": self.feature_importances_,
            "dropped": self.dropped_,
            "errors": self.held_out_errors_,
        }

    def _restore(self, header: dict[str, Any]) -> None:
        super()._restore(header)
        importances = np.array(header["importances"], dtype=np.float64)
        self.feature_importances_ = importances.reshape(self.n_features_in_)
        self.dropped_ = {int(column): str(why) for column, why in header["dropped"].items()}
        self.held_out_errors_ = {name: float(error) for name, error in header["errors"].items()}


def _importances(factor: Floats, steps: Sample) -> Floats:
    shares = np.sum((factor * steps.scales * steps.states.any(axis=0)) ** 2, axis=0)
    return shares / shares.sum()
