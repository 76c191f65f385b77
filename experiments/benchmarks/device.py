"""Tests and times jssvm on the accelerator that JAX finds, beside the same machine's CPU.

python -m experiments.benchmarks.device [--quick] [--minutes=9.5] [--out=FOLDER]

It writes table.md, and exits with 1 if a test or a fit fails, two sets of bounds do not overlap, or
the time runs out. On a machine without an accelerator it measures the CPU once.

All work on a device runs in child processes, one after another. This process must never start JAX's
backend, because it would then hold the accelerator.
"""

import dataclasses
import functools
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from absl import app, flags, logging

from experiments.benchmarks import environments, report, works
from experiments.benchmarks.agreement import agreements
from experiments.benchmarks.rows import ROWS, Row, Side
from experiments.benchmarks.runner import ROOT, Failed, Runner, cold_variables, run_process
from experiments.benchmarks.targets import OURS, Measured, Measurement, unfinished

_CONTRACT = "tests/solvers/test_contract.py::test_bounds_enclose_the_optimum"
# Each of these trains on JAX's default device, and checks the result against a generic QP solver.
TESTS = [
    f"{_CONTRACT}[multilabel-relaxed-m3n]",
    f"{_CONTRACT}[multilabel-exact-one_slack]",
    f"{_CONTRACT}[chain-exact-cutting_plane]",
    f"{_CONTRACT}[chain-exact-frank_wolfe]",
    f"{_CONTRACT}[graph-relaxed-m3n]",
    "tests/training/test_gradients.py::test_labels[m3n]",
    # Its features are badly scaled, so products in reduced precision would give false bounds.
    "tests/solvers/test_rounding.py::test_the_bounds_of_a_function_stay_true",
]
_SWEEP = Row(
    "Scene, `jit(vmap(fit))` over 16 values of C, to 0.1%",
    "scene",
    [Side(OURS, "jssvm_sweep.sweep", {"C": 100.0, "count": 16, "tol": 1e-3})],
    [],
)
_NAMES = "scene-relaxed", "lp-14", "scene-exact", "ocr-one", "ocr-kernel", "horses-30", "conll2000"
# Without its targets, a row has no time limit of its own. The slowest row comes last.
MEASURED = [_SWEEP, *(dataclasses.replace(ROWS[name], targets=[]) for name in _NAMES)]
# The generated data that replaces a data set which cannot be loaded.
STAND_INS = {
    "scene": "synth-1200",
    "ocr-one": "letters-400",
    "horses-30": "images-64",
    "conll2000": "words-1000",
}
_MOST_SHARE = 0.4  # of the whole time for any one job, so that a hung job leaves time for the rest
_LEGEND = """\
The cold time is that of a whole process with empty caches, and the warm time is that of the same
work done again in that process. Two fits agree if their certified bounds on the optimum overlap.
The reference is a pair of bounds from an independent solver."""
_PROBE = "import jax; first = jax.devices()[0]; print(first.platform, first.device_kind)"


@dataclasses.dataclass
class Deadline:
    """Runs jobs within a total of `seconds`."""

    seconds: float
    began: float = dataclasses.field(default_factory=time.monotonic)

    def run(self, job: Callable[[], Measurement]) -> Measurement:
        """The job's result, or {"failed": why}. A job is interrupted when its time runs out."""

        def interrupt(*_: object) -> None:
            raise Failed("out of time")

        left = self.began + self.seconds - time.monotonic()
        if left <= 0:
            return {"failed": "out of time"}
        signal.signal(signal.SIGALRM, interrupt)
        try:
            signal.setitimer(signal.ITIMER_REAL, min(left, _MOST_SHARE * self.seconds))
            return job()
        except Failed as reason:
            return {"failed": str(reason)}
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)


def _python(*arguments: str) -> Measurement:
    """Runs Python on the default device. The answer is the last line that it prints."""
    output = run_process([sys.executable, *arguments], cold_variables(), None)
    return {"answer": output.strip().splitlines()[-1]}


def _with_data(row: Row, runner: Runner, deadline: Deadline) -> Row:
    """The row, with generated data in place of a data set that cannot be loaded in time."""

    def load() -> Measurement:
        try:
            return {"answer": works.work_file(row.work, runner.inputs, runner.quick)}
        except environments.Unavailable as reason:
            return {"skipped": str(reason)}

    if row.work not in STAND_INS or "answer" in deadline.run(load):
        return row
    work = STAND_INS[row.work]
    title = f"{row.title} (**on generated data**, `{work}`)"
    return dataclasses.replace(row, title=title, work=work, optimum=None)


def _fault(side: Measurement, device: str) -> str | None:
    if "answer" not in side:
        return report.outcome(side)[1]
    if side["device"].lower() != device.lower():  # JAX may fall back on the CPU
        return f"ran on {side['device']}"
    return "did not converge" if unfinished(side) else None


def _line(row: Row, sides: Measured, quick: bool) -> tuple[list[str], bool]:
    """The row's cells, and whether it passed. The first of `sides` is the default device's."""
    times = [
        report.time_cell(side, start) if "answer" in side else ""
        for side in sides.values()
        for start in ("warm", "cold")
    ]
    faults = [f"{name}: {why}" for name, side in sides.items() if (why := _fault(side, name))]
    first, *others = sides
    compared = {OURS: sides[first]} | {name: sides[name] for name in others}
    checks = agreements(compared, None if quick else row.optimum)
    faults += [f"differs from {name}: {why}" for name, (same, why) in checks.items() if not same]
    passed = f"agrees with {' and '.join(checks)}" if checks else "finished"
    return [row.title, *times, f"**{'; '.join(faults)}**" if faults else passed], not faults


def measure(runner: Runner, deadline: Deadline) -> tuple[str, bool]:
    """The results as Markdown, and whether everything passed."""
    probe = deadline.run(functools.partial(_python, "-c", _PROBE))
    if "answer" not in probe:
        return f"**JAX could not start: {probe['failed']}**\n", False
    platform, _, kind = probe["answer"].partition(" ")
    runners = {"CPU": dataclasses.replace(runner, platform="cpu")}
    if platform != "cpu":
        runners = {kind: runner} | runners

    logging.info("testing on %s", kind)
    pytest = "-m", "pytest", "-q", "--optimised", *TESTS[: 1 if runner.quick else None]
    tests = deadline.run(functools.partial(_python, *pytest))
    passed = "answer" in tests
    verdict = tests["answer"] if passed else f"**{tests['failed']}**"
    lines = [[f"Tests on {next(iter(runners))}", *[""] * 2 * len(runners), verdict]]
    for row in MEASURED:
        logging.info("%s", row.title)
        row = _with_data(row, runner, deadline)
        sides = {
            name: deadline.run(functools.partial(each.measure, row, row.sides[0], {}, {}))
            for name, each in runners.items()
        }
        cells, agreed = _line(row, sides, runner.quick)
        lines.append(cells)
        passed &= agreed

    header = [f"{name}, {start}" for name in runners for start in ("warm", "cold")]
    run, jax = report.this_run(), environments.own().versions["jax"]
    parts = [
        report.QUICK_NOTE * runner.quick,
        report.table(["Work", *header, "Check"], lines),
        _LEGEND,
        f"{run['began'][:10]}: {run['hardware']}, JAX {jax}.",
    ]
    return "\n\n".join(filter(None, parts)) + "\n", passed


def main(arguments: Sequence[str]) -> int:
    if arguments[1:]:
        raise app.UsageError(f"unexpected argument {arguments[1]!r}")
    deadline, quick = Deadline(60 * MINUTES.value), QUICK.value
    out = Path(OUT.value or ROOT / "results" / ("device-quick" if quick else "device"))
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as inputs:
        text, passed = measure(Runner(inputs=Path(inputs), quick=quick), deadline)
    (out / "table.md").write_text(text, encoding="utf-8")
    print(text)
    logging.info("wrote %s", out / "table.md")
    return int(not passed)


if __name__ == "__main__":
    QUICK = flags.DEFINE_bool("quick", False, "Run one test, and the rows on little data.")
    MINUTES = flags.DEFINE_float("minutes", 9.5, "The time after which all work is stopped.", 0.1)
    OUT = flags.DEFINE_string("out", None, "The table's folder. By default results/device.")
    app.run(main)
