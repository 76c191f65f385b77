"""Keeping compiled programs within Linux's limit on a process's memory maps.

XLA gives each kernel of a CPU program its own maps, a few thousand for a solver's step, and aborts
the process when Linux refuses one more. The usual limit is reached after some 25 shapes of problem.
"""

import contextlib
import gc
from pathlib import Path

import jax

_MAPS, _LIMIT = Path("/proc/self/maps"), Path("/proc/sys/vm/max_map_count")
_FULL_SHARE = 0.7  # of the limit: the rest holds the largest program, a differentiated fit, twice


def make_room() -> None:
    """Before a compilation: drops all compiled programs if there may be no room for another."""
    with contextlib.suppress(OSError):  # other systems have neither the files nor the limit
        if _MAPS.read_bytes().count(b"\n") > _FULL_SHARE * int(_LIMIT.read_text()):
            jax.clear_caches()
            gc.collect()
