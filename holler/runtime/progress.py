"""A progress bar for a long call of ``learn``, where someone is there to see it."""

import multiprocessing
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from holler.runtime.driver import UNLIMITED

DELAY = 2.0  # seconds before a bar appears
STRETCH = 10_000  # the most steps between its updates


@contextmanager
def progress(steps: int) -> Iterator[tuple[int, Callable[[int], object]]]:
    """Give the most steps to take at a time, and a function that counts those taken."""
    if sys.stderr and sys.stderr.isatty() and multiprocessing.parent_process() is None:
        from tqdm import tqdm

        if not getattr(tqdm, "_instances", ()):  # a caller's own bar tells more
            total = None if steps == UNLIMITED else steps
            with tqdm(desc="Learning", total=total, unit="step", delay=DELAY, leave=False) as bar:
                yield STRETCH, bar.update
            return
    yield UNLIMITED, int
