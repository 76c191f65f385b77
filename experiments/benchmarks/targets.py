"""What a row must show, judged from its measurements."""

import dataclasses
import statistics
from typing import Any, Protocol

Measurement = dict[str, Any]  # see `worker.measure`; or {"skipped": why} or {"failed": why}
Measured = dict[str, Measurement]  # by side

OURS = "jssvm"
SMALLER = "jssvm, a tenth of the rows"


@dataclasses.dataclass(frozen=True)
class Verdict:
    target: str
    measured: str = ""
    status: str = "not measured"  # or "met", "missed", or "not shown" by a lower bound


class Target(Protocol):
    def judge(self, sides: Measured) -> Verdict:
        """The verdict, given the sides that ran."""


def ran(sides: Measured) -> Measured:
    return {name: side for name, side in sides.items() if "answer" in side}


def seconds(side: Measurement, start: str = "warm") -> float:
    """The median time. A fit with no warm run has its first, compilation included."""
    return statistics.median(side[start] or [side["first"]])


def unfinished(side: Measurement) -> bool:
    return side["capped"] or side["answer"].get("status", "converged") != "converged"


def gap(side: Measurement) -> float:
    return 1 - side["answer"]["dual"] / side["answer"]["primal"]


def duration(value: float) -> str:
    unit, name = (1, "s") if value >= 0.1 else (1e-3, "ms") if value >= 1e-3 else (1e-6, "µs")
    return f"{figure(value / unit)} {name}"


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _verdict(target: str, measured: str, met: bool, ours: Measurement) -> Verdict:
    if unfinished(ours):
        stop = f"stopped at a gap of {gap(ours):.2%} after {duration(seconds(ours))}"
        return Verdict(target, stop, "missed")
    return Verdict(target, measured, "met" if met else "missed")


@dataclasses.dataclass(frozen=True)
class Faster:
    """At least `times` as fast as the best of a peer's sides, whose names start with `peer`."""

    peer: str
    times: float
    start: str = "warm"

    def judge(self, sides: Measured) -> Verdict:
        target = f"{self.start}, {self.times:g} × {self.peer}"
        rivals = [side for name, side in sides.items() if name.startswith(self.peer)]
        if OURS not in sides or not rivals:
            return Verdict(target)
        best = min(rivals, key=lambda side: seconds(side, self.start))
        ratio = seconds(best, self.start) / seconds(sides[OURS], self.start)
        measured = f"{'≥ ' * best['capped']}{figure(ratio)} ×"
        if best["capped"] and ratio < self.times and not unfinished(sides[OURS]):
            return Verdict(target, measured, "not shown")
        return _verdict(target, measured, ratio >= self.times, sides[OURS])


@dataclasses.dataclass(frozen=True)
class Within:
    limit: float  # seconds

    def judge(self, sides: Measured) -> Verdict:
        target = f"warm, within {self.limit:g} s"
        if OURS not in sides:
            return Verdict(target)
        taken = seconds(sides[OURS])
        return _verdict(target, duration(taken), taken <= self.limit, sides[OURS])


@dataclasses.dataclass(frozen=True)
class Memory:
    limit: float  # gigabytes

    def judge(self, sides: Measured) -> Verdict:
        target = f"converged in under {self.limit:g} GB"
        if OURS not in sides:
            return Verdict(target)
        peak = sides[OURS]["peak_bytes"] / 1e9
        return _verdict(target, f"{peak:.2f} GB", peak < self.limit, sides[OURS])


@dataclasses.dataclass(frozen=True)
class Proves:
    share: float

    def judge(self, sides: Measured) -> Verdict:
        target = f"proves {self.share:.0%} of the rows"
        if OURS not in sides:
            return Verdict(target)
        proved = sides[OURS]["answer"]["proved"]
        return _verdict(target, f"{proved:.1%}", proved >= self.share, sides[OURS])


@dataclasses.dataclass(frozen=True)
class Growth:
    """With ten times the rows, a step's "time" or "memory" grows at most so many times."""

    of: str
    times: float

    def judge(self, sides: Measured) -> Verdict:
        target = f"at most {self.times:g} × the {self.of} of a step"
        if OURS not in sides or SMALLER not in sides:
            return Verdict(target)
        large, small = (
            seconds(side) if self.of == "time" else side["answer"]["step_bytes"]
            for side in (sides[OURS], sides[SMALLER])
        )
        ratio = float(figure(large / small))  # padding alone can move the fourth digit
        return _verdict(target, f"{ratio:g} ×", ratio <= self.times, sides[OURS])
