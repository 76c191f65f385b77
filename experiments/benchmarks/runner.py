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
_CAP_MARGIN = 1.15
_PATIENCE = 1.0  # seconds of warm runs after which no further one starts
_PAST_TARGET = 2  # a long fit stops at this many times its target
_SHORT = 12.0  # seconds: a longer cold run is not repeated
_GRACE = 60.0  # seconds past its limit after which a process is killed: a cap waits for a step


class Failed(Exception):
    """A side's process crashed or hung."""


@dataclasses.dataclass(frozen=True)
class Runner:
    """The settings of a run. `__main__` describes them."""

    inputs: Path
    peers_folder: Path
    peers: Sequence[str]
    quick: bool
    repeats: int
    cold_runs: int
    min_cap: float
    limit: float
    cv_steps: int
    Cs: dict[str, str]
    baseline: Path | None

    def measure(self, row: Row, side: Side, sides: Measured, kept: Measurement) -> Measurement:
        """A side's measurement, given the row's so far. `kept` stands if it is of the same job."""
        try:
            environment, options = self._environment(side), self._options(row, side)
            work = self._work(side.work or row.work)
            task = {"function": side.function, "work": work.stem, "options": dict(options)}
            if kept.get("task") == task:
                return kept
            options |= self._from_earlier_fits(row, side, sides)
            checkout = self.baseline if side.name == BASELINE else None
            limit = self._limit(row, side)
            run = functools.partial(
                _run, environment, side.function, work, options, limit, checkout=checkout
            )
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
        """Adds further processes of jssvm and the baseline, in turn, where one run is too noisy.

        That is on a short row with a cold target against a peer, or where jssvm looks slower.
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
            options |= {OUTPUT: str(self.inputs.parent / "table2"), "quick": self.quick}
        if options.get("C") == CHOSEN:
            options["C"] = self._C(row.work)
        elif self.quick and "C" in options:
            options["C"] /= 50  # C shrinks with the rows, or cut-down data would be harder
        return options

    def _from_earlier_fits(self, row: Row, side: Side, sides: Measured) -> dict[str, Any]:
        """The values of the options that pass something from one process to another."""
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
        """When a side is asked to stop. A peer gets just long enough to establish the targets."""
        if side.ours and row.warm:
            return None  # a cap needs a callback, whose cost has no place in a close race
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
    """This process's environment variables, less any cache that a side does not name."""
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
        with subprocess.Popen(
            command,
            cwd=ROOT,
            env=cold_variables(CACHE in options),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            process_group=0,  # so that a script's workers end with it
        ) as process:
            try:
                _, said = process.communicate(timeout=limit + _GRACE)
            except subprocess.TimeoutExpired as error:
                raise Failed(f"no result after {error.timeout:g} s") from None
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
        if process.returncode:
            logging.error("%s", said)
            raise Failed(environments.last_line(process.returncode, said))
        return json.loads(result.read_text())
