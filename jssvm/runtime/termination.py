"""SIGTERM, with which a scheduler asks a job to end."""

import contextlib
import signal
import threading
from collections.abc import Iterator

TERMINATED = 128 + signal.SIGTERM  # the exit status, as a shell reports it


def reclaim_sigterm() -> bool:
    """Lets SIGTERM end the process: on several hosts, JAX's preemption service swallows it.

    Returns False, and changes nothing, if the program has a handler of its own in Python, or if
    this is not the main thread.
    """
    in_main = threading.current_thread() is threading.main_thread()
    if free := in_main and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # Python does not see JAX's handler
    return free


@contextlib.contextmanager
def deferring_sigterm() -> Iterator[list[int]]:
    """A list to which SIGTERM is added instead of ending the process, if it can be reclaimed."""
    received: list[int] = []
    with contextlib.ExitStack() as stack:
        if reclaim_sigterm():
            signal.signal(signal.SIGTERM, lambda number, frame: received.append(number))
            stack.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL)
        yield received
