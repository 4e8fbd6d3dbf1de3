"""Ctrl-C, SIGTERM and SIGHUP all stop a command in one way, which lets it save and clean up."""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

STOPPING = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]
# Seconds for which clean-up outlasts further signals: time to park a rig, but not to hang.
PATIENCE = 30


class _Forgiving:
    """A stream whose reader may be gone. A `print` in an env's `close` must not cut it short."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with suppress(OSError):
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with suppress(OSError):
            self._stream.flush()


class Interrupts:
    """Turns the signals into one KeyboardInterrupt.

    Attributes
    ----------
    received : int
        The signal that stopped the command.
    """

    def __init__(self) -> None:
        self.received: int = signal.SIGINT
        self._since: float | None = None  # when the first came
        self._held = self._pending = False
        self._process = os.getpid()

    @contextmanager
    def caught(self) -> Iterator[None]:
        """Handle the signals, but for any that is ignored, as SIGHUP is under nohup."""
        self.received, self._since, self._process = signal.SIGINT, None, os.getpid()
        wanted = STOPPING if threading.current_thread() is threading.main_thread() else []
        former = {
            number: signal.signal(number, self._handle)
            for number in wanted
            if signal.getsignal(number) not in (signal.SIG_IGN, None)
        }
        # From the start, because progress bars keep the stream that they began with.
        stderr, sys.stderr = sys.stderr, _Forgiving(sys.stderr)
        try:
            yield
        finally:
            if self._since is None:  # otherwise Python's last flush may still fail
                sys.stderr = stderr
            for number, handler in former.items():
                signal.signal(number, handler)

    @contextmanager
    def held(self) -> Iterator[None]:
        """Finish this block, and only then obey a signal that came during it."""
        self._held, self._pending = True, False
        try:
            yield
        finally:
            self._held = False
        if self._pending and not _is_stopping():
            raise KeyboardInterrupt

    def _handle(self, number: int, frame: object) -> None:
        if os.getpid() != self._process and number != signal.SIGINT:
            signal.signal(number, signal.SIG_DFL)  # a simulator that an env forked just ends
            signal.raise_signal(number)
        busy = self._held or _is_stopping()
        if self._since is None:
            sys.stdout = _Forgiving(sys.stdout)
        if self._since is None or not busy:
            self.received, self._since = number, time.monotonic()
        if not busy or time.monotonic() > self._since + PATIENCE:
            raise KeyboardInterrupt
        self._pending = True


def _is_stopping() -> bool:
    """Whether this code runs to clean up after a KeyboardInterrupt."""
    error = sys.exception()
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None


interrupts = Interrupts()
