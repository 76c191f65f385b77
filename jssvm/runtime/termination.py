"""Handles SIGTERM, which a job scheduler sends to end a job."""

import contextlib
import signal
import threading
from collections.abc import Iterator

TERMINATED = 128 + signal.SIGTERM  # the exit status, as a shell reports it


def reclaim_sigterm() -> bool:
    """Restores SIGTERM's default action, which JAX overrides when it runs on several hosts.

    Returns False, and changes nothing, if the program has its own Python handler or this is not the
    main thread.
    """
    in_main = threading.current_thread() is threading.main_thread()
    if free := in_main and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # Python does not see JAX's handler
    return free


@contextlib.contextmanager
def deferring_sigterm() -> Iterator[list[int]]:
    """Records SIGTERM in the yielded list instead of exiting, if the signal can be reclaimed."""
    received: list[int] = []
    with contextlib.ExitStack() as stack:
        if reclaim_sigterm():
            signal.signal(signal.SIGTERM, lambda number, frame: received.append(number))
            stack.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL)
        yield received
