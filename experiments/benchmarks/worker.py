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


class Clock:
    """The time charged to one run of a side, and the bounds that it reached on the way."""

    def __init__(self, cap: "float | None") -> None:
        self.cap = cap
        self.capped = False
        self.units = 1  # the problems or steps that share the time
        self.trace: list[tuple[float, float, float]] = []  # seconds, primal, dual
        self.excused = 0.0
        self._began = time.perf_counter()

    def seconds(self) -> float:
        return time.perf_counter() - self._began - self.excused

    def out_of_time(self) -> bool:
        """Whether to stop. A side that is told so counts as capped."""
        self.capped = self.cap is not None and self.seconds() >= self.cap
        return self.capped

    @contextlib.contextmanager
    def paused(self) -> "Iterator[None]":
        began = time.perf_counter()
        try:
            yield
        finally:
            self.excused += time.perf_counter() - began


def sequences(work: "Work", name: str) -> "list[np.ndarray]":
    """The concatenated array `X`, `Y`, `test_X` or `test_Y`, cut into its sequences."""
    return np.split(work[name], np.cumsum(work[name[:-1] + "lengths"])[:-1])


def with_intercept(features: np.ndarray) -> np.ndarray:
    return np.hstack([features, np.ones((len(features), 1))])


def peak_bytes() -> int:
    """This process's largest resident size. On Linux `ru_maxrss` would include the parent's."""
    status = Path("/proc/self/status")
    for line in status.read_text().splitlines() if status.exists() else ():
        if line.startswith("VmHWM:"):
            return 1024 * int(line.split()[1])
    unit = 1 if sys.platform == "darwin" else 1024
    return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def device() -> "dict[str, Any]":
    if "jax" not in sys.modules:
        return {"device": "cpu"}
    first = sys.modules["jax"].local_devices()[0]
    peak = (first.memory_stats() or {}).get("peak_bytes_in_use")
    return {"device": first.device_kind, "device_bytes": peak}


def measure(job: "dict[str, Any]") -> "dict[str, Any]":
    """Runs the side once, then again while the job's repeats and patience last."""
    module, name = job["function"].split(".")
    side = getattr(importlib.import_module("experiments.benchmarks.sides." + module), name)
    with np.load(job["work"]) as arrays:
        work = dict(arrays)

    def run() -> "tuple[Clock, Answer, float]":
        clock = Clock(job["cap"])
        answer = side(work, clock, **job["options"])
        return clock, answer, clock.seconds()

    clock, answer, first = run()
    cold, peak = time.time() - job["started"] - clock.excused, peak_bytes()
    warm = [] if job["compiles"] else [first]
    while len(warm) < job["repeats"] and sum(warm) < job["patience"] and not clock.capped:
        del answer  # or two models would be in memory at once
        clock, answer, seconds = run()
        warm.append(seconds)
    return dict(
        device(),
        cold=[cold],
        first=first,
        warm=[seconds / clock.units for seconds in warm],
        units=clock.units,
        capped=clock.capped,
        peak_bytes=peak,
        trace=clock.trace,
        answer=answer(),
    )


if __name__ == "__main__":
    measured = measure(json.loads(sys.argv[1]))
    Path(sys.argv[2]).write_text(json.dumps(measured, default=lambda array: array.tolist()))
