"""BLAS's threads, which on tiny matrices wait for each other far longer than they work."""

import contextlib
import functools

from threadpoolctl import ThreadpoolController

_TINY = 2**20  # entries, whose products take about a millisecond

_controller = functools.cache(ThreadpoolController)  # finding the libraries is slow


def for_matrices_of(entries: int) -> contextlib.AbstractContextManager:
    """Holds BLAS to one thread if they are tiny."""
    if entries > _TINY:
        return contextlib.nullcontext()
    return _controller().limit(limits=1, user_api="blas")
