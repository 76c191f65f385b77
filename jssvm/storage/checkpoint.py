"""A fit's progress on disk, from which it resumes after a crash."""

import hashlib
import itertools
import os
import time
import warnings
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

import jssvm
from jssvm.problems.margin import MarginProblem
from jssvm.problems.prices import checked_sample_weight
from jssvm.problems.problem import Problem
from jssvm.runtime import devices
from jssvm.runtime.pytree import Tree
from jssvm.runtime.termination import TERMINATED, deferring_sigterm, reclaim_sigterm
from jssvm.solvers.base import Solver
from jssvm.storage import archive, destinations, schema
from jssvm.storage.digests import describe, digest
from jssvm.storage.values import decode, encode
from jssvm.training import driver
from jssvm.training.solution import Solution
from jssvm.training.steps import Stepper
from jssvm.training.warm_start import Resume, first_weights, identity

_LEAST_SECONDS = 10.0  # between two writes
_MOST_SHARE = 0.05  # of a fit's time that writing may take
_EARLIER_C = 100.0  # the default up to release 0.2.0, whose checkpoints record no defaults


def defaults_of(path: archive.FilePath) -> dict[str, Any]:
    """The estimator's defaults when the fit in that file began, where they differ from today's."""
    document = archive.document_at(path) if destinations.holds_data(path) else {}
    if "progress" not in document or "defaults" in document:
        return document.get("defaults", {})
    arrays = archive.read(path, "checkpoint")[1]
    with archive.reporting_damage(path, "checkpoint"):
        searched = decode(document["progress"], arrays).get("search")
    return schema.EARLIER_DEFAULTS | ({} if searched else {"C": _EARLIER_C})


class Checkpoint:
    """One file for each host: `path` for the first, and `path.1`, `path.2` … for the others.

    Each holds the best weights, which are the same everywhere, and that host's part of the solver's
    state. The constructor refuses a file that is unwritable, damaged or from other data.
    """

    def __init__(
        self,
        path: archive.FilePath,
        problem: Problem,
        inputs: Any,
        states: Any,
        sample_weight: ArrayLike | None,
    ) -> None:
        reclaim_sigterm()
        self._mesh = problem.mesh
        host = jax.process_index() if self._mesh and self._mesh.is_multi_process else 0
        self._path = f"{os.fspath(path)}.{host}" if host else os.fspath(path)
        own = _fingerprints(
            inputs, states, checked_sample_weight(sample_weight, problem.data.count)
        ).sum()
        self._data = str(devices.over_hosts(self._mesh, own).sum())
        self._due, self._defaults = 0.0, defaults_of(path)
        self._search: tuple[str, Any] | None = None
        self._stored: dict[str, Any] = {}
        if destinations.holds_data(self._path):
            document, arrays = archive.read(self._path, "checkpoint")
            with archive.reporting_damage(self._path, "checkpoint"):
                self._stored = decode(document["progress"], arrays)
            if self._stored["data"] != self._data:
                raise self._refusal("other data")
        archive.check_writable(self._path, "checkpoint")

    def _refusal(self, what: str) -> ValueError:
        return ValueError(
            f"{self._path} is a checkpoint of a fit with {what}: delete it, or choose another path"
        )

    def remembered(self, options: str, search: Callable[[], Any]) -> Any:
        """The stored result of a search with the same options, or else that of `search()`."""
        self._search = self._stored.get("search")
        found = self._search is not None and self._search[0] == digest(options)
        if not devices.over_hosts(self._mesh, found).all():
            self._search = digest(options), search()
        assert self._search is not None
        return self._search[1]

    def start(self, problem: MarginProblem, solver: Solver, seed: int) -> Solution | None:
        """Where to go on from: the stored state if it is valid here, else the stored weights."""
        stored, zeros = self._stored, first_weights(problem, None)
        if stored and _shapes(stored["weights"]) != _shapes(zeros):
            raise self._refusal("another model")
        if not devices.over_hosts(self._mesh, bool(stored))[0]:
            return None
        weights = jax.tree.map(
            lambda own, zero: devices.over_hosts(self._mesh, own.astype(zero.dtype))[0],
            stored.get("weights", zeros),
            zeros,
        )
        fingerprint, form = identity(problem, solver)
        fresh = Stepper(problem, solver).begin(weights, seed)[0]
        state = self._state(fresh, _described(fingerprint, form))
        if state is None:
            warnings.warn(
                f"resuming from the weights alone, because the solver's state in {self._path} is "
                "for other devices, options, precision or release, or the hosts' files differ",
                stacklevel=2,
            )
        self._stored = {}
        resume = Resume(
            fresh if state is None else state, weights, fingerprint, form, keeps_best=state is None
        )
        return Solution.at(
            problem.layout.predictor(problem.layout.outward(weights)), solver, resume
        )

    def _state(self, like: Tree, described: str) -> Tree:
        """The stored state, if all hosts have their part of one and the same."""
        stored = self._stored
        leaves, tree = jax.tree.flatten(like)
        valid = bool(stored) and (
            stored["release"] == jssvm.__version__
            and stored.get("problem") == described
            and list(map(np.ndim, stored["state"])) == list(map(np.ndim, leaves))
        )
        stamps = devices.over_hosts(self._mesh, np.int64(stored["stamp"] if valid else -1))
        if not valid or np.any(stamps != stamps[0]):
            return None
        return jax.tree.unflatten(tree, stored["state"])

    def solve(
        self,
        problem: MarginProblem,
        *,
        callback: Callable[[Solution], bool | None] | None,
        **options: Any,
    ) -> Solution:
        """`driver.solve`, writing as it goes and at the end.

        After SIGTERM to any host, all finish the same step, write, and raise SystemExit.
        """

        def after_step(solution: Solution) -> bool | None:
            own = time.monotonic() >= self._due, bool(signals)
            due, terminated = devices.over_hosts(self._mesh, own).T
            if terminated.any():
                return True
            if due[0]:
                self._write(solution)
            return callback(solution) if callback else None

        with deferring_sigterm() as signals:
            solution = driver.solve(problem, callback=after_step, **options)
            self._write(solution)
            # After Ctrl-C the other hosts may be inside a step, and would never answer.
            mesh = None if solution.status == "interrupted" else self._mesh
            terminated = devices.over_hosts(mesh, bool(signals)).any()
        if terminated or signals:
            warnings.warn(f"terminated: the same call resumes from {self._path}", stacklevel=2)
            raise SystemExit(TERMINATED)
        return solution

    def _write(self, solution: Solution) -> None:
        """Replaces this host's file. A failure is a warning, as the fit itself is still good."""
        began, resume = time.monotonic(), solution.resume
        assert resume is not None
        progress = {
            "data": self._data,
            "release": jssvm.__version__,
            "problem": _described(resume.fingerprint, resume.form),
            # Parts written at different steps must never be joined.
            "stamp": int(digest("", *resume.best, np.array(solution.history["dual"]))[:15], 16),
            "search": self._search,
            "weights": devices.fetch(resume.best),
            "state": jax.tree.leaves(devices.fetch(resume.state)),
        }
        arrays: list[np.ndarray] = []
        content = {"progress": encode(progress, arrays, "the solver's state")}
        content["defaults"] = self._defaults
        try:
            archive.write(self._path, "checkpoint", content, arrays, compress=False)
        except OSError as error:
            warnings.warn(f"{error}; training goes on without a new checkpoint", stacklevel=2)
        now = time.monotonic()
        self._due = now + max(_LEAST_SECONDS, (now - began) / _MOST_SHARE)


def _described(fingerprint: np.ndarray, form: object) -> str:
    """What a solver's state is valid for, in a form that is the same in every process."""
    return digest(describe(form), fingerprint)


def _shapes(weights: Tree) -> list[tuple[int, ...]]:
    return [leaf.shape for leaf in weights]


def _fingerprints(inputs: Any, states: Any, sample_weight: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each example. Their sum ignores the order, and which host has which."""
    if scipy.sparse.issparse(inputs):
        spans = itertools.pairwise(inputs.indptr)
        inputs = [(inputs.indices[a:b], inputs.data[a:b]) for a, b in spans]
    hashes = []
    for example in zip(inputs, states, sample_weight, strict=True):
        state = hashlib.blake2b(digest_size=8)
        for part in jax.tree.leaves(example):
            sparse = scipy.sparse.issparse(part)
            for array in (part.indptr, part.indices, part.data) if sparse else (part,):
                state.update(np.asarray(array, float).tobytes())
        hashes.append(state.digest())
    return np.frombuffer(b"".join(hashes), np.uint64)
