"""Measures a row's sides, each in a process of its own."""

import dataclasses
import functools
import json
import os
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
from experiments.benchmarks.rows import CHOSEN, OPTIMUM, Row, Side
from experiments.benchmarks.targets import OURS, Faster, Measured, Measurement, ran, seconds

ROOT = Path(__file__).parents[2]
_CAP_MARGIN = 1.15
_PATIENCE = 1.0  # seconds of warm runs after which no further one starts
_HUNG = 900.0  # seconds past its cap after which a process is killed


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
    max_cap: float
    fit_cap: float
    cv_steps: int
    Cs: dict[str, str]

    def measure(self, row: Row, side: Side, sides: Measured, kept: Measurement) -> Measurement:
        """A side's measurement, given the row's so far. `kept` stands if it is of the same job."""
        try:
            environment = self._environment(side)
            options = dict(side.options)
            if options.get("C") == CHOSEN:
                options["C"] = self._C(row.work)
            elif self.quick and "C" in options:
                options["C"] /= 50  # C shrinks with the rows, or cut-down data would be harder
            work = self._work(side.work or row.work)
            task = {"function": side.function, "work": work.stem, "options": dict(options)}
            if kept.get("task") == task:
                return kept
            if OPTIMUM in options:
                if OURS not in ran(sides):
                    raise Unavailable("its tolerance is set from jssvm's result, which is missing")
                options[OPTIMUM] = sides[OURS]["answer"]["dual"]
            cap = self._cap(row, side, sides)
            run = functools.partial(_run, environment, side.function, work, options, cap=cap)
            found = run(compiles=side.compiles, repeats=self.repeats if row.warm else 0)
            judged_cold = any(isinstance(t, Faster) and t.start == "cold" for t in row.targets)
            for _ in range(self.cold_runs - 1 if side.ours and judged_cold else 0):
                found["cold"] += run()["cold"]
        except Unavailable as reason:
            return {"skipped": str(reason)}
        except Failed as reason:
            return {"failed": str(reason)}
        return found | {"task": task, "versions": environment.versions}

    def _environment(self, side: Side) -> Environment:
        if side.environment is None:
            return environments.own()
        if side.environment not in self.peers:
            raise Unavailable("left out by `--peers`")
        found = environments.peer(side.environment, self.peers_folder)
        if isinstance(found, str):
            raise Unavailable(found)
        return found

    def _cap(self, row: Row, side: Side, sides: Measured) -> float | None:
        """For a peer, just long enough to establish the row's targets."""
        if side.ours:
            # A cap needs a callback, whose cost has no place in a race.
            return self.fit_cap if len(row.sides) == 1 else None
        if OURS not in ran(sides):
            return self.max_cap
        needed = [
            _CAP_MARGIN * target.times * seconds(sides[OURS], target.start)
            for target in row.targets
            if isinstance(target, Faster) and side.name.startswith(target.peer)
        ]
        return min(max(self.min_cap, *needed), self.max_cap)

    def _work(self, name: str) -> Path:
        data = name.removesuffix("-test")
        source = works.work_file(data, self.inputs, self.quick)
        if data == name:
            return source
        options = {"C": self._C(data), "tol": 1e-2}
        path = self.inputs / f"{name}-C{options['C']:g}.npz"
        if not path.exists():
            logging.info("training on %s, once", data)
            found = _run(environments.own(), "jssvm_fits.scores_of_test_rows", source, options)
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
            found = _run(environments.own(), "jssvm_fits.choose_C", work, options)
            path.write_text(json.dumps(found["answer"]))
        chosen = json.loads(path.read_text())
        if chosen["C"] in (min(chosen["Cs"]), max(chosen["Cs"])):
            logging.warning("C = %g is at the end of the values tried on %s", chosen["C"], data)
        return chosen["C"]


def cold_variables() -> dict[str, str]:
    """This process's environment variables, less any cache of compiled programs."""
    caches = ("JAX_COMPILATION_CACHE", "JAX_PERSISTENT_CACHE")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(caches)}
    return kept | {"JAX_ENABLE_COMPILATION_CACHE": "false"}


def _run(
    environment: Environment,
    function: str,
    work: Path,
    options: dict[str, Any],
    *,
    cap: float | None = None,
    compiles: bool = False,
    repeats: int = 0,
) -> Measurement:
    job = {
        "function": function,
        "work": str(work),
        "options": options,
        "cap": cap,
        "compiles": compiles,
        "repeats": repeats,
        "patience": _PATIENCE,
    }
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder) / "result.json"
        command = [str(environment.python), "-m", "experiments.benchmarks.worker"]
        try:
            done = subprocess.run(
                [*command, json.dumps(job | {"started": time.time()}), result],
                cwd=ROOT,
                env=cold_variables(),
                capture_output=True,
                text=True,
                timeout=2 * (cap or 0) + _HUNG,
            )
        except subprocess.TimeoutExpired as error:
            raise Failed(f"no result after {error.timeout:g} s") from None
        if done.returncode:
            logging.error("%s", done.stderr)
            raise Failed(environments.last_line(done))
        return json.loads(result.read_text())
