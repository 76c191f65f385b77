"""One side's process: times a job and writes what it measured. Runs on Python 3.6 and later."""

import contextlib
import importlib
import json
import resource
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:  # Python 3.6 cannot evaluate these
    from collections.abc import Callable, Iterator

    Work = dict[str, np.ndarray]
    Answer = Callable[[], dict[str, Any]]

SINGLE_SENTENCES = 300  # how many are tagged one at a time


class Clock:
    """The time charged to one run of a side, and the bounds that it reached on the way."""

    def __init__(self, cap: "float | None") -> None:
        self.cap = cap
        self.capped = False
        self.units = 1  # the time is divided by this number of problems or sentences
        self.step: float | None = None  # if set, it is reported in place of the run's time
        self.trace: list[tuple[float, float, float]] = []  # seconds, primal, dual
        self.excused = 0.0
        self._began = time.perf_counter()

    def seconds(self) -> float:
        return time.perf_counter() - self._began - self.excused

    def out_of_time(self) -> bool:
        """Whether the side should stop. Once this returns true, the side counts as capped."""
        self.capped = self.cap is not None and self.seconds() >= self.cap
        return self.capped

    @contextlib.contextmanager
    def paused(self) -> "Iterator[None]":
        began = time.perf_counter()
        try:
            yield
        finally:
            self.excused += time.perf_counter() - began


def sequences(work: "Work", name: str, lengths: str = "lengths") -> "list[Any]":
    """A concatenated array, such as `X` or `test_Y`, cut into its examples."""
    prefix = "test_" if name.startswith("test_") else ""
    return np.split(work[name], np.cumsum(work[prefix + lengths])[:-1])


def tokens(work: "Work", name: str) -> "list[Any]":
    """The sequences `X` or `test_X`: matrices, or for text a dict of strings for each token."""
    if "keys" not in work:
        return sequences(work, name)
    keys, values = work["keys"].tolist(), np.array(texts(work["values"]), object)
    return [[dict(zip(keys, row)) for row in values[x].tolist()] for x in sequences(work, name)]  # noqa: B905


def texts(encoded: np.ndarray) -> Any:
    """The inverse of `works.encoded`."""
    return json.loads(encoded.tobytes())


def matrix(work: "Work", name: str) -> Any:
    """The table `X` or `test_X`, dense or sparse."""
    if name in work:
        return work[name]
    import scipy.sparse

    parts = tuple(work[f"{name}_{part}"] for part in ("data", "indices", "indptr"))
    return scipy.sparse.csr_array(parts, shape=work[f"{name}_shape"])


def with_intercept(features: np.ndarray) -> np.ndarray:
    return np.hstack([features, np.ones((len(features), 1))])


def peak_bytes() -> int:
    """The largest resident size of this process or of one of its children.

    On Linux `getrusage` would include the parent's size, so the figure comes from /proc there.
    """
    status = Path("/proc/self/status")
    unit = 1 if sys.platform == "darwin" else 1024
    children = unit * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    for line in status.read_text().splitlines() if status.exists() else ():
        if line.startswith("VmHWM:"):
            return max(children, 1024 * int(line.split()[1]))
    return max(children, unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)


def device() -> "dict[str, Any]":
    if "jax" not in sys.modules:
        return {"device": "cpu"}
    first = sys.modules["jax"].local_devices()[0]
    peak = (first.memory_stats() or {}).get("peak_bytes_in_use")
    return {"device": first.device_kind, "device_bytes": peak}


def measure(job: "dict[str, Any]", result: Path) -> None:
    """Times the side's first run, and then warm runs up to the job's limits on count and time."""
    if job["checkout"]:
        sys.path.insert(0, job["checkout"])
    module, name = job["function"].split(".")
    side = getattr(importlib.import_module("experiments.benchmarks.sides." + module), name)
    with np.load(job["work"]) as arrays:
        work = dict(arrays)

    before, clock = peak_bytes(), Clock(job["cap"])
    answer = side(work, clock, **job["options"])
    first, whole, peak = clock.seconds(), time.time() - job["started"] - clock.excused, peak_bytes()
    spent, warm = (0.0, []) if job["compiles"] else (first, [first / clock.units])
    while len(warm) < job["repeats"] and spent < job["patience"] and not clock.capped:
        del answer  # or two models would be in memory at once
        clock = Clock(job["cap"])
        answer = side(work, clock, **job["options"])
        warm.append(clock.step or clock.seconds() / clock.units)
        spent += clock.seconds()
    measured = dict(
        cold=[whole],
        first=first,
        warm=warm,
        units=clock.units,
        capped=clock.capped,
        peak_bytes=peak,
        added_bytes=peak - before,
        trace=clock.trace,
        answer=answer(),
        **device(),
    )
    result.write_text(json.dumps(measured, default=lambda array: array.tolist()))


if __name__ == "__main__":
    measure(json.loads(sys.argv[1]), Path(sys.argv[2]))
