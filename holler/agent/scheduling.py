"""When a plan is made, and on which thread."""

from concurrent.futures import Future, ThreadPoolExecutor

from holler.agent.basis import Basis
from holler.agent.evidence import FEWEST
from holler.agent.learner import ModelLearner

POLL = 10  # steps of `learn` between looks at a plan that is being made in the background


class Scheduler:
    """Has a learner plan, now or in the background, and swaps each plan in whole."""

    def __init__(self, background: bool) -> None:
        self.background = background
        self._thread = ThreadPoolExecutor(1, "holler") if background else None
        self._pending: Future[tuple[Basis | None, int]] | None = None
        if self._thread:
            self._thread.submit(int)  # starts it, which no step should wait for

    @property
    def ready(self) -> bool:
        """Whether a plan is waiting to be swapped in."""
        return bool(self._pending and self._pending.done())

    def refit(self, learner: ModelLearner, cautious: bool) -> int:
        """Make a plan, begin one or collect one. Says at how many samples to call again."""
        if self._thread is None:
            return _adopt(learner, *learner.plan(learner.core.rows, cautious, afresh=False))
        if self._pending is None:
            self._pending = self._thread.submit(learner.plan, learner.core.rows, cautious, False)
        return self._collect(learner) if self.ready else learner.core.stored + POLL

    def finish(self, learner: ModelLearner, cautious: bool, due: int) -> int:
        """Wait for a plan on all the samples. ``due`` stands if there already is one."""
        if self._pending:
            due = self._collect(learner)
        if FEWEST <= learner.core.stored > learner.planned_at:
            due = _adopt(learner, *learner.plan(learner.core.rows, cautious, afresh=True))
        return due

    def _collect(self, learner: ModelLearner) -> int:
        pending, self._pending = self._pending, None
        assert pending is not None
        return _adopt(learner, *pending.result())


def _adopt(learner: ModelLearner, basis: Basis | None, due: int) -> int:
    learner.adopt(basis)
    return due
