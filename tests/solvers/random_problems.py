"""Seeded problems with features and C of any size, and a check of their bounds in float64.

    python -m tests.solvers.random_problems --count 5000 --log results/bounds.jsonl

Each problem is fitted by `auto`, and some also for a few steps by a named solver,
through `solve` and through `fit`. An upper bound is
false if it is below the objective at the weights returned, found by enumeration. A lower bound is
false if it is above that objective at any weights: those of either fit, or of a generic QP solver.
All problems of a family have one shape, so only the first few compile.
"""

import argparse
import collections
import contextlib
import dataclasses
import functools
import itertools
import json
import warnings
from pathlib import Path
from unittest import mock

import clarabel
import jax
import numpy as np
from scipy import sparse

import jssvm
from jssvm import models
from jssvm.models.multiclass import Multiclass
from jssvm.runtime import precision
from tests.solvers.reference import flat

FAMILIES = ["exact labels", "relaxed labels", "signed classes", "chains", "slack labels", "loops"]
SOLVERS = ["cutting_plane", "one_slack", "m3n", "frank_wolfe", "subgradient"]
EXAMPLES, FEATURES, STATES = 12, 4, 3
NODES = {"chains": [3, 1, 2, 3] * 3, "loops": [3] * EXAMPLES}  # other examples have one row
TRIANGLE = np.array([[0, 1], [1, 2], [2, 0]])
SIGNED = np.tri(FEATURES + 1, STATES, dtype=bool) & (np.arange(FEATURES + 1) < 2)[:, None]
NAMED_STEPS, NAMED_EVERY = 25, 7  # 7 is prime to the turns of the families and the solvers
MOST_STALLS = 0.01
EXTENDED = np.longdouble  # the check's own sums must not be the weak link
SLACK = 1e-12  # relative, for the check's own rounding


@dataclasses.dataclass
class Draw:
    """A problem. `X` has a row for each node, or for each example with binary labels."""

    family: str
    X: np.ndarray
    labels: list
    C: float
    weight: np.ndarray
    is_sparse: bool = False

    @property
    def rows(self):
        """Each example's features."""
        return _by_example(self.X, self.family)

    def problem(self):
        form = sparse.csr_array if self.is_sparse else np.asarray
        if self.family == "chains":
            given = models.Chain(STATES), list(map(form, self.rows)), self.labels
        elif self.family == "loops":
            given = models.Graph(STATES), [(form(x), TRIANGLE) for x in self.rows], self.labels
        else:
            model = Multiclass if self.family == "signed classes" else models.MultiLabel
            given = model(STATES), form(self.X), np.array(self.labels)
        oracle = "relaxed" if self.family in ("relaxed labels", "loops") else "exact"
        options = {"C": self.C, "oracle": oracle, "sample_weight": self.weight}
        if self.family == "slack labels":
            options["rescaling"] = "slack"
        if self.family == "signed classes":
            options["nonnegative"] = models.Weights(SIGNED, False)
        return jssvm.Problem(*given, intercept=True, **options)

    @functools.cached_property
    def constraints(self):
        """For each example, Δ [outputs] and Ψ(y) − Ψ(truth) [outputs, weights]."""
        found = []
        for x, truth in zip(self.rows, self.labels, strict=True):
            x = np.c_[x, np.ones(len(x))].astype(EXTENDED)
            if "labels" in self.family:
                node, edge = _binary_outputs(self.family == "relaxed labels")
                losses, true = np.abs(node - truth).mean(1), (node == truth).all(1).argmax()
                node = node[:, None, :]
            else:
                node, edge = _loop_outputs() if self.family == "loops" else _chain_outputs(len(x))
                losses = (node * (np.arange(STATES) != np.c_[truth])).sum(2).mean(1)
                true, edge = losses.argmin(), edge if self.family in NODES else edge[:, :0]
            node = np.einsum("vd,yvk->ydk", x, node - node[true]).reshape(len(losses), -1)
            factor = losses[:, None] if self.family == "slack labels" else 1
            found.append((losses, factor * np.c_[node, edge - edge[true]]))
        return found

    @property
    def prices(self):
        return self.C * self.weight / self.weight.sum()

    @property
    def signed(self):
        """The places of the weights that must not be negative."""
        return np.flatnonzero(SIGNED & (self.family == "signed classes"))

    def objective(self, w):
        assert np.all(w[self.signed] >= 0)
        w = w.astype(EXTENDED)
        slack = [np.max(losses + slopes @ w) for losses, slopes in self.constraints]
        return float(w @ w / 2 + self.prices @ slack)

    def ceiling(self):
        """The objective at Clarabel's weights. However inexact they are, no optimum is larger."""
        losses, slopes = (
            np.concatenate(part).astype(float) for part in zip(*self.constraints, strict=True)
        )
        owners = np.repeat(np.arange(EXAMPLES), [len(part[0]) for part in self.constraints])
        # Unknowns (v, ξ), where w = basis · v makes the slopes' columns orthogonal and short.
        _, lengths, rotation = np.linalg.svd(slopes, full_matrices=False)
        units = 1 / np.sqrt(lengths**2 + 1 / self.C)
        basis = rotation.T * units
        square = sparse.diags(np.r_[units**2 / self.C, np.zeros(EXAMPLES)], format="csc")
        signs = np.pad(-basis[self.signed], [(0, 0), (0, EXAMPLES)])
        rows = sparse.csc_matrix(np.r_[np.c_[slopes @ basis, -np.eye(EXAMPLES)[owners]], signs])
        losses = np.pad(losses, (0, len(signs)))
        linear = np.r_[np.zeros(len(units)), self.prices / self.C]
        settings = clarabel.DefaultSettings()
        settings.verbose, settings.tol_gap_abs = False, 1e-20
        cones = [clarabel.NonnegativeConeT(len(losses))]
        answer = clarabel.DefaultSolver(square, linear, rows, -losses, cones, settings).solve()
        w = np.nan_to_num(basis @ answer.x[: len(units)])
        w[self.signed] = np.maximum(w[self.signed], 0)
        return min(self.objective(w * (1 + more)) for more in (0, 1e-8, 1e-6, 1e-4))


@functools.cache
def _binary_outputs(relaxed):
    """The marginals of labels and of pairs: at every labelling, or at every vertex of the local
    polytope, whose labels are 0, ½ or 1 and whose pairs are as small or as large as they can be."""
    u, v = np.triu_indices(STATES, 1)
    found = set()
    for node in itertools.product([0, 0.5, 1] if relaxed else [0, 1], repeat=STATES):
        first, second = np.array(node)[u], np.array(node)[v]
        ends = zip(np.maximum(first + second - 1, 0), np.minimum(first, second), strict=True)
        found |= {node + edge for edge in itertools.product(*ends)}
    return np.split(np.array(sorted(found), float), [STATES], axis=1)


@functools.cache
def _chain_outputs(length):
    """The indicators of the nodes and the counts of the transitions, at every labelling."""
    ys = np.array(list(itertools.product(range(STATES), repeat=length)))
    node = np.eye(STATES)[ys]
    return node, np.einsum("yta,ytb->yab", node[:, :-1], node[:, 1:]).reshape(len(ys), -1)


@functools.cache
def _loop_outputs():
    """The same at every vertex of a triangle's local polytope. Its points are circulations, so a
    vertex is a closed walk that goes round one or more times and repeats no state of a node."""
    found = []
    for turns in range(1, STATES + 1):
        for visits in itertools.product(itertools.permutations(range(STATES), turns), repeat=3):
            walk = np.eye(STATES)[np.ravel(visits, order="F")]
            counts = walk.reshape(turns, -1).sum(0), (walk.T @ np.roll(walk, -1, 0)).ravel()
            found.append(np.concatenate(counts) / turns)
    node, edge = np.split(np.unique(found, axis=0), [3 * STATES], axis=1)
    return node.reshape(-1, 3, STATES), edge


def _by_example(rows, family):
    return np.split(rows, np.cumsum(NODES[family])[:-1] if family in NODES else EXAMPLES)


def draw(seed):
    """Scales and offsets from 1e-3 to 1e5 and C from 1e-3 to 1e6, all uniform in the logarithm."""
    random, family = np.random.default_rng(seed), FAMILIES[seed % len(FAMILIES)]
    rows = sum(NODES.get(family, [EXAMPLES]))
    X = random.normal(size=(rows, FEATURES))
    scores = X @ random.normal(size=(FEATURES, STATES))
    scores += random.choice([0, 1, 10]) * random.normal(size=scores.shape)  # 0 is separable
    scales = 10 ** random.uniform(-3, 5, random.choice([1, FEATURES]))
    offsets = 10 ** random.uniform(-3, 5, FEATURES) * random.choice([-1, 1], FEATURES)
    X = X * scales + offsets * (random.random(FEATURES) < random.choice([0, 0.5, 1]))
    is_sparse = random.random() < 0.3
    if is_sparse:
        X *= random.random(X.shape) < random.choice([0.5, 1], FEATURES)
    if random.random() < 0.3:  # duplicates, whose labels may disagree
        X[random.integers(rows, size=4)] = X[random.integers(rows, size=4)]
    if "labels" in family:
        labels = list((scores > 0).astype(int))
    else:
        labels = _by_example(scores.argmax(1), family)
    weight = np.ones(EXAMPLES)
    if random.random() < 0.3:
        weight[1:] = 10 ** random.uniform(-2, 2, EXAMPLES - 1) * (random.random(EXAMPLES - 1) < 0.8)
    return Draw(family, X, labels, 10 ** random.uniform(-3, 6), weight, is_sparse)


def without_float64():
    """As on a TPU, where the allowance for rounding alone must keep the bounds true."""
    return mock.patch.object(precision, "has_float64", lambda: False)


def false_bounds(case, fits):
    """The names of the bounds that are false, among `fits` by name."""
    objectives = {name: case.objective(flat(fit.weights)) for name, fit in fits.items()}
    ceiling = min(case.ceiling(), *objectives.values()) * (1 + SLACK)
    low = [
        name
        for name, fit in fits.items()
        if not float(fit.primal) >= objectives[name] * (1 - SLACK)
    ]
    high = [name for name, fit in fits.items() if not float(fit.dual) <= ceiling]
    # The driver withdraws bounds that cross, and one of those was false too.
    crossed = [name for name, fit in fits.items() if fit.primal == np.inf]
    kinds = {"primal": low, "dual": high, "crossing": crossed}
    return [f"{kind} of {name}" for kind, names in kinds.items() for name in names]


def trial(seed, named=True, pure=False):
    """What became of the problem with this seed. Half the named fits do without float64.

    With `pure` the named solver also runs under `fit`, which is one more program to compile.
    """
    case, turn = draw(seed), seed // len(FAMILIES)
    problem, solver = case.problem(), SOLVERS[turn % len(SOLVERS)]
    if solver == "m3n" and case.family in ("exact labels", "slack labels"):  # which it refuses
        solver = "cutting_plane"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", jssvm.ConvergenceWarning)
        fits = {"auto": jssvm.solve(problem)}
        if named:
            with without_float64() if turn % 2 else contextlib.nullcontext():
                fits[solver] = jssvm.solve(problem, solver=solver, max_iter=NAMED_STEPS)
        if named and pure:
            fits[f"fit with {solver}"] = jssvm.fit(problem, solver=solver, max_iter=NAMED_STEPS)
    return {
        "seed": seed,
        "fits": len(fits),
        "false": false_bounds(case, fits),
        "stalled": fits["auto"].status != "converged",
        "float64": bool(fits["auto"].weights.node.dtype == np.float64),
        "steps": len(fits["auto"].history["dual"]),
    }


def _programs_of(seed):
    """Seeds that need the same compiled programs run together, as a process holds only so many."""
    solver = seed // len(FAMILIES) % len(SOLVERS) if seed % NAMED_EVERY == 0 else -1
    return seed % len(FAMILIES), solver


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument("--log", type=Path, required=True, help="a run goes on from what it holds")
    options = parser.parse_args()
    jax.config.update("jax_cpu_enable_async_dispatch", False)  # a hand-over outlasts these programs
    jssvm.enable_compilation_cache()
    options.log.parent.mkdir(parents=True, exist_ok=True)
    with options.log.open("a+", buffering=1) as log:
        log.seek(0)
        done = {row["seed"]: row for row in map(json.loads, log)}
        for seed in sorted(range(options.count), key=_programs_of):
            if seed not in done:
                done[seed] = trial(seed, named=seed % NAMED_EVERY == 0, pure=True)
                log.write(json.dumps(done[seed]) + "\n")
    rows, totals = [done[seed] for seed in range(options.count)], collections.Counter()
    for row in rows:
        totals.update({key: row[key] for key in ("fits", "stalled", "float64")})
        totals["false"] += len(row["false"])
        if row["false"] or row["stalled"]:
            print(row)
    print(
        f"{len(rows)} problems, {totals['fits']} fits: {totals['false']} false bounds. auto "
        f"stalled on {totals['stalled']}, and ended in float64 on {totals['float64']}"
    )
    raise SystemExit(totals["false"] > 0 or totals["stalled"] >= MOST_STALLS * len(rows))


if __name__ == "__main__":
    main()
