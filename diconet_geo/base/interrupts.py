"""Stopping at a point of our choosing."""

import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

#: Ctrl-C, and what a scheduler sends.
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def deferred_interrupt(signals: Sequence[int] = _SIGNALS) -> Iterator[threading.Event]:
    """Turn the first request to stop into an event, so that a step can end; a second interrupts."""
    event = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield event
        return

    def handle(*_: object) -> None:
        if event.is_set():
            raise KeyboardInterrupt
        event.set()

    before = [signal.signal(number, handle) for number in signals]
    try:
        yield event
    finally:
        for number, handler in zip(signals, before):
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
