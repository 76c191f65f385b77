"""Compiled programs kept on disk, so that the next process skips compilation."""

import contextlib
import os
import re

import jax
import platformdirs
from jax.experimental.compilation_cache import compilation_cache

MOST_BYTES = 256 * 2**20
MOST_PROGRAMS = 2000  # dozens of different fits, and few enough to list at every start
_PROGRAM = re.compile(r".*-[0-9a-f]{64}-cache")  # as JAX names its files; no others are touched


def enable_compilation_cache(path: str | os.PathLike[str] | None = None) -> None:
    """Stores compiled programs on disk, so that later processes need not compile them again.

    This turns on JAX's persistent compilation cache for the current process. Each call first trims
    the folder to the most recently used 2,000 programs and 256 MiB.

    Args:
      path: The cache folder. It holds executable code, so only you should be able to write to it.
        The default is `jssvm/compiled` in your user cache folder. If JAX already has a cache
        folder, for example from `JAX_COMPILATION_CACHE_DIR`, the default is that folder, and it is
        not trimmed.
    """
    if not jax.config.values["jax_enable_compilation_cache"]:
        return
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        # JAX would keep only programs that took a second, and a fit has many smaller ones.
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    if path is None and jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    default = platformdirs.user_cache_path("jssvm") / "compiled"
    folder = os.path.abspath(os.path.expanduser(default if path is None else path))
    # The folder may be new or unwritable, or another process may be trimming it.
    with contextlib.suppress(OSError):
        _trim(folder)
    compilation_cache.set_cache_dir(folder)
    compilation_cache.reset_cache()


def _trim(folder: str) -> None:
    """Deletes the least recently used programs that are past the limits.

    JAX's own limit, `jax_compilation_cache_max_size`, is not used. It reads the whole folder at
    every write, and stops storing programs in a folder that was ever used without it.
    """
    programs = [entry for entry in os.scandir(folder) if _PROGRAM.fullmatch(entry.name)]
    programs.sort(key=lambda entry: -entry.stat().st_atime)
    size = 0
    for count, entry in enumerate(programs, 1):
        size += entry.stat().st_size
        if count > MOST_PROGRAMS or size > MOST_BYTES:
            os.remove(entry)
