"""The targets of the rows, and how a row's measurements are judged against them."""

import dataclasses
import statistics
from typing import Any, Protocol

Measurement = dict[str, Any]  # see `worker.measure`; or {"skipped": why} or {"failed": why}
Measured = dict[str, Measurement]  # by side

OURS = "jssvm"
SMALLER = "jssvm, a tenth of the size"
BASELINE = "baseline"  # jssvm's side, run on another checkout
SLOWER = 1.1  # jssvm may take this many times the baseline's time
_STARTS = {"warm": "warm", "cold": "cold", "first": "first call"}


@dataclasses.dataclass(frozen=True)
class Verdict:
    target: str
    measured: str = ""
    status: str = "not measured"  # or "met", "missed", or "not shown" if the peer was stopped


class Target(Protocol):
    def judge(self, sides: Measured) -> Verdict:
        """The verdict, given the sides that ran."""


def ran(sides: Measured) -> Measured:
    return {name: side for name, side in sides.items() if "answer" in side}


def seconds(side: Measurement, start: str = "warm") -> float:
    """The median "warm" or "cold" time, or that of the "first" run, which includes compilation.

    For a side with no warm run, the time of the first run is used.
    """
    return statistics.median(
        [side["first"]] if start == "first" or not side[start] else side[start]
    )


def against_baseline(sides: Measured) -> dict[str, float]:
    """The baseline's time divided by jssvm's, for "warm" and "cold" where both were measured."""
    if not {OURS, BASELINE} <= ran(sides).keys():
        return {}
    starts = [start for start in ("warm", "cold") if sides[OURS][start] and sides[BASELINE][start]]
    return {
        start: seconds(sides[BASELINE], start) / seconds(sides[OURS], start) for start in starts
    }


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
    """jssvm is at least `times` as fast as the fastest side whose name starts with `peer`.

    If `times` is below 1, the verdict gives jssvm's time as a multiple of the peer's.
    """

    peer: str
    times: float
    start: str = "warm"

    def judge(self, sides: Measured) -> Verdict:
        behind = self.times < 1
        wanted = f"within {1 / self.times:g}" if behind else f"{self.times:g}"
        target = f"{_STARTS[self.start]}, {wanted} × {self.peer}" + "'s time" * behind
        rivals = [side for name, side in sides.items() if name.startswith(self.peer)]
        if OURS not in sides or not rivals:
            return Verdict(target)
        best = min(rivals, key=lambda side: seconds(side, self.start))
        ratio = seconds(best, self.start) / seconds(sides[OURS], self.start)
        sign, shown = ("≤ ", 1 / ratio) if behind else ("≥ ", ratio)
        measured = f"{sign * best['capped']}{figure(shown)} ×"
        if best["capped"] and ratio < self.times and not unfinished(sides[OURS]):
            return Verdict(target, measured, "not shown")
        return _verdict(target, measured, ratio >= self.times, sides[OURS])


@dataclasses.dataclass(frozen=True)
class Within:
    limit: float  # seconds
    start: str = "warm"

    def judge(self, sides: Measured) -> Verdict:
        target = f"{_STARTS[self.start]}, within {self.limit:g} s"
        if OURS not in sides:
            return Verdict(target)
        taken = seconds(sides[OURS], self.start)
        return _verdict(target, duration(taken), taken <= self.limit, sides[OURS])


@dataclasses.dataclass(frozen=True)
class Memory:
    limit: float  # gigabytes

    def judge(self, sides: Measured) -> Verdict:
        target = f"under {self.limit:g} GB"
        if OURS not in sides:
            return Verdict(target)
        peak = sides[OURS]["peak_bytes"] / 1e9
        return _verdict(target, f"{peak:.2f} GB", peak < self.limit, sides[OURS])


@dataclasses.dataclass(frozen=True)
class Proves:
    share: float

    def judge(self, sides: Measured) -> Verdict:
        target = f"proves {self.share:.0%} of the problems"
        if OURS not in sides:
            return Verdict(target)
        proved = sides[OURS]["answer"]["proved"]
        return _verdict(target, f"{proved:.1%}", proved >= self.share, sides[OURS])


@dataclasses.dataclass(frozen=True)
class AsAccurate:
    peer: str

    def judge(self, sides: Measured) -> Verdict:
        target = f"as accurate as {self.peer}"
        if OURS not in sides or self.peer not in sides:
            return Verdict(target)
        ours, theirs = (1 - sides[name]["answer"]["error"] for name in (OURS, self.peer))
        return _verdict(target, f"{ours:.2%} against {theirs:.2%}", ours >= theirs, sides[OURS])


@dataclasses.dataclass(frozen=True)
class AtMost:
    """A limit on the figure that jssvm's answer holds under `name`."""

    limit: float
    name: str

    def judge(self, sides: Measured) -> Verdict:
        target = f"at most {self.limit:g} {self.name}"
        if OURS not in sides:
            return Verdict(target)
        found = sides[OURS]["answer"][self.name]
        return _verdict(target, figure(found), found <= self.limit, sides[OURS])


@dataclasses.dataclass(frozen=True)
class Growth:
    """At ten times the size, a step's "time" or a fit's "memory" grows at most so many times."""

    of: str
    times: float

    def judge(self, sides: Measured) -> Verdict:
        target = f"at most {self.times:g} × the {self.of}"
        if OURS not in sides or SMALLER not in sides:
            return Verdict(target)
        large, small = (
            seconds(side) if self.of == "time" else side["added_bytes"]
            for side in (sides[OURS], sides[SMALLER])
        )
        ratio = large / small
        return _verdict(target, f"{figure(ratio)} ×", ratio <= self.times, sides[OURS])
