"""Keeps compiled programs within Linux's limit on the memory maps of a process.

On a CPU, XLA maps each kernel separately, so one solver step takes a few thousand maps. XLA aborts
the process when Linux refuses a map, which at the usual limit takes about 25 problem shapes.
"""

import contextlib
import gc
from pathlib import Path

import jax

_MAPS, _LIMIT = Path("/proc/self/maps"), Path("/proc/sys/vm/max_map_count")
# The fraction of the limit at which programs are dropped. The remainder is twice what the largest
# program, a differentiated fit, needs.
_FULL_SHARE = 0.7


def make_room() -> None:
    """Clears JAX's compiled programs if the next compilation might exceed the limit."""
    with contextlib.suppress(OSError):  # other systems have neither the files nor the limit
        if _MAPS.read_bytes().count(b"\n") > _FULL_SHARE * int(_LIMIT.read_text()):
            jax.clear_caches()
            gc.collect()
