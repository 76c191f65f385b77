"""Limits BLAS's threads, which on tiny matrices spend longer synchronising than computing."""

import contextlib
import functools

from threadpoolctl import ThreadpoolController

_TINY = 2**20  # entries, whose products take about a millisecond

_controller = functools.cache(ThreadpoolController)  # finding the libraries is slow


def for_matrices_of(entries: int) -> contextlib.AbstractContextManager:
    """A context that limits BLAS to one thread if matrices with this many entries are tiny."""
    if entries > _TINY:
        return contextlib.nullcontext()
    return _controller().limit(limits=1, user_api="blas")
