"""Measures a row's sides, each in a process of its own."""

import dataclasses
import functools
import json
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from absl import logging

from experiments.benchmarks import environments, works
from experiments.benchmarks.environments import Environment, Unavailable
from experiments.benchmarks.rows import (
    CACHE,
    CHOSEN,
    MODEL,
    OPTIMUM,
    OUTPUT,
    ROWS,
    SAVE_TO,
    Row,
    Side,
)
from experiments.benchmarks.targets import (
    BASELINE,
    OURS,
    SLOWER,
    Faster,
    Measured,
    Measurement,
    Within,
    against_baseline,
    ran,
    seconds,
    unfinished,
)

ROOT = Path(__file__).parents[2]
_CAP_MARGIN = 1.15  # a peer gets this multiple of the time that a target needs, to allow for noise
_PATIENCE = 1.0  # no further warm run starts once the warm runs have taken this many seconds
_PAST_TARGET = 2  # a long fit is stopped at this multiple of its target time
_SHORT = 12.0  # a cold run is repeated only if it took at most this many seconds
# A side can stop only between steps, so its process is killed this many seconds after its limit.
_GRACE = 60.0


class Failed(Exception):
    """A side's process crashed or hung."""


@dataclasses.dataclass(frozen=True)
class Runner:
    """Measures sides under the settings of one run, which the flags in `__main__` describe."""

    inputs: Path
    peers_folder: Path = ROOT / ".venv-peers"
    peers: Sequence[str] = ()
    quick: bool = False
    repeats: int = 3
    cold_runs: int = 3
    min_cap: float = 10
    limit: float = 900
    cv_steps: int = 4
    Cs: dict[str, str] = dataclasses.field(default_factory=dict)
    baseline: Path | None = None
    platform: str | None = None  # JAX_PLATFORMS for the sides; None leaves it as it is

    def measure(self, row: Row, side: Side, sides: Measured, kept: Measurement) -> Measurement:
        """Measures `side`, or returns `kept` if that is an earlier measurement of the same task.

        `sides` holds the row's measurements so far, which set a peer's time limit and tolerance.
        """
        try:
            environment, options = self._environment(side), self._options(row, side)
            work = self._work(side.work or row.work)
            task = {"function": side.function, "work": work.stem, "options": dict(options)}
            if kept.get("task") == task:
                return kept
            options |= self._from_earlier_fits(row, side, sides)
            checkout = self.baseline if side.name == BASELINE else None
            limit = self._limit(row, side)
            job = environment, side.function, work, options, limit
            run = functools.partial(_run, *job, checkout=checkout, platform=self.platform)
            with tempfile.TemporaryDirectory() as cache:
                if CACHE in options:
                    options[CACHE] = cache
                    run()
                repeats = self.repeats if row.warm else 0
                cap = self._cap(row, side, sides)
                found = run(cap=cap, compiles=side.compiles, repeats=repeats)
        except Unavailable as reason:
            return {"skipped": str(reason)}
        except Failed as reason:
            return {"failed": str(reason)}
        return found | {"task": task, "versions": environment.versions}

    def alternate(self, row: Row, sides: Measured) -> None:
        """Measures jssvm and the baseline again, in turn, where a single run is too noisy.

        This applies to a short row if its cold time is compared with a peer's, or if jssvm was
        slower than the baseline.
        """
        if OURS not in ran(sides) or seconds(sides[OURS], "cold") > _SHORT:
            return
        raced = any(isinstance(t, Faster) and t.start == "cold" for t in row.targets)
        compared = self.baseline and BASELINE in ran(sides) and not unfinished(sides[BASELINE])
        slower = compared and min(against_baseline(sides).values()) * SLOWER < 1
        for _ in range(self.cold_runs - len(sides[OURS]["cold"]) if raced or slower else 0):
            for side in (row.sides[0], row.baseline) if compared else row.sides[:1]:
                again = self.measure(row, side, sides, {})
                if "answer" not in again:
                    sides[side.name] = again
                    return
                for start in ("warm", "cold"):
                    sides[side.name][start] += again[start]

    def _options(self, row: Row, side: Side) -> dict[str, Any]:
        options = dict(side.options)
        if OUTPUT in options:
            folder = "table2-baseline" if side.name == BASELINE else "table2"
            options |= {OUTPUT: str(self.inputs.parent / folder), "quick": self.quick}
        if options.get("C") == CHOSEN:
            options["C"] = self._C(row.work)
        elif self.quick and "C" in options:
            options["C"] /= 50  # at the same C, fewer rows would be a harder problem
        return options

    def _from_earlier_fits(self, row: Row, side: Side, sides: Measured) -> dict[str, Any]:
        """The options whose values come from another process: a bound, or a model's file."""
        options: dict[str, Any] = {}
        if OPTIMUM in side.options:
            if OURS not in ran(sides):
                raise Unavailable("its tolerance is set from jssvm's result, which is missing")
            options[OPTIMUM] = sides[OURS]["answer"]["dual"]
        model = self.inputs / f"{row.work}.{side.environment or OURS}"
        if SAVE_TO in side.options and side.name != BASELINE:
            options[SAVE_TO] = str(model)
        if MODEL in side.options:
            options[MODEL], training = str(model), ROWS[side.options[MODEL]]
            for trainer in training.sides:
                if trainer.environment == side.environment and not model.exists():
                    logging.info("training %s on %s, once", trainer.name, row.work)
                    self.measure(training, trainer, {}, {})
        return options

    def _environment(self, side: Side) -> Environment:
        if side.environment is None:
            return environments.own()
        if side.environment not in self.peers:
            raise Unavailable("left out by `--peers`")
        found = environments.peer(side.environment, self.peers_folder)
        if isinstance(found, str):
            raise Unavailable(found)
        return found

    def _limit(self, row: Row, side: Side) -> float:
        """The seconds that a side is given. A long fit stops soon after it misses its target."""
        within = [t.limit for t in row.targets if isinstance(t, Within) and t.start == "cold"]
        return min([self.limit, *(_PAST_TARGET * target for target in within if side.ours)])

    def _cap(self, row: Row, side: Side, sides: Measured) -> float | None:
        """The seconds after which a side is asked to stop. A peer gets what the targets need."""
        if side.ours and row.warm:
            return None  # a cap needs a callback, which would add to a short warm time
        if side.ours or side.to_the_end or OURS not in ran(sides):
            return self._limit(row, side)
        needed = [
            _CAP_MARGIN * target.times * seconds(sides[OURS], target.start)
            for target in row.targets
            if isinstance(target, Faster) and side.name.startswith(target.peer)
        ]
        return min(max([self.min_cap, *needed]), self.limit)

    def _work(self, name: str) -> Path:
        data = name.removesuffix("-test")
        source = works.work_file(data, self.inputs, self.quick)
        if data == name:
            return source
        options = {"C": self._C(data), "tol": 1e-2}
        path = self.inputs / f"{name}-C{options['C']:g}.npz"
        if not path.exists():
            logging.info("training on %s, once", data)
            function = "jssvm_fits.scores_of_test_rows"
            found = _run(environments.own(), function, source, options, self.limit)
            works.save(path, {key: np.float32(value) for key, value in found["answer"].items()})
        return path

    def _C(self, data: str) -> float:
        if self.Cs[data] != "cv":
            return float(self.Cs[data])
        path = self.inputs / f"{data}-cv{self.cv_steps}.json"
        if not path.exists():
            logging.info("cross-validating C on %s, once", data)
            work = works.work_file(data, self.inputs, self.quick)
            options = {"folds": 3, "max_iter": self.cv_steps}
            found = _run(environments.own(), "jssvm_fits.choose_C", work, options, self.limit)
            path.write_text(json.dumps(found["answer"]))
        chosen = json.loads(path.read_text())
        if chosen["C"] in (min(chosen["Cs"]), max(chosen["Cs"])):
            logging.warning("C = %g is at the end of the values tried on %s", chosen["C"], data)
        return chosen["C"]


def cold_variables(cached: bool = False) -> dict[str, str]:
    """This process's environment variables, with the compilation cache off unless `cached`."""
    caches = ("JAX_COMPILATION_CACHE", "JAX_PERSISTENT_CACHE")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(caches)}
    return kept | {"JAX_ENABLE_COMPILATION_CACHE": str(cached).lower()}


def _run(
    environment: Environment,
    function: str,
    work: Path,
    options: dict[str, Any],
    limit: float,
    *,
    cap: float | None = None,
    compiles: bool = False,
    repeats: int = 0,
    checkout: Path | None = None,
    platform: str | None = None,
) -> Measurement:
    job = {
        "function": function,
        "work": str(work),
        "options": options,
        "cap": cap,
        "compiles": compiles,
        "repeats": repeats,
        "patience": _PATIENCE,
        "checkout": checkout and str(checkout),
    }
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder) / "result.json"
        command = [str(environment.python), "-m", "experiments.benchmarks.worker"]
        command += [json.dumps(job | {"started": time.time()}), str(result)]
        variables = cold_variables(CACHE in options)
        variables |= {"JAX_PLATFORMS": platform} if platform else {}
        run_process(command, variables, limit + _GRACE)
        return json.loads(result.read_text())


def run_process(command: list[str], variables: dict[str, str], timeout: float | None) -> str:
    """Runs a command at the top of the checkout and returns its output, or raises `Failed`.

    The process has ended by the time this returns or raises.
    """
    with subprocess.Popen(
        command,
        cwd=ROOT,
        env=variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
        process_group=0,  # so that a script's workers end with it
    ) as process:
        try:
            output, errors = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired as error:
            raise Failed(f"no result after {error.timeout:g} s") from None
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        logging.error("%s%s", output, errors)
        raise Failed(environments.last_line(process.returncode, errors or output))
    return output
