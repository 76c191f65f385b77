"""Each loss and rescaling, against a generic QP solver with all constraints listed."""

import numpy as np
import pytest

import jssvm
from jssvm import models
from jssvm.models.multiclass import Multiclass
from tests.losses import listed
from tests.solvers import reference

ORDERED = jssvm.CostMatrix([[0, 1, 2], [1, 0, 1], [3, 1, 0]])
UNEVEN = jssvm.CostMatrix([[0, 1, np.pi], [0.3, 0, 0], [2, 1, 0]], count=True)


def misses_hurt(false_positives, false_negatives):
    return false_positives**0.5 + (2 if false_negatives else 0)


def labels(edges):
    """Any number of labels is on, none and all included."""
    case = reference.multilabel(edges=edges)
    case.labels |= case.inputs[:, [0, 1, 2, 0, 1]] > 0.5
    case.labels[0], case.labels[1] = 0, 1
    return case


def classes():
    """For the reference, a class is a chain of one node."""
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=(20, 1))
    return reference.Case(models.Chain(3), np.eye(3)[y] + rng.normal(size=(20, 1, 3)), y)


CASES = {
    "full": labels("full"),
    "edgeless": labels("none"),
    "chains": reference.chains(),
    "forbidding": reference.chains(edge_features=2, forbidden=[(-1, 2)]),
    "graphs": reference.graphs(),
    "classes": classes(),
}
for y in CASES["forbidding"].labels:
    y[0] %= 2


def problem_of(name, **options):
    case = CASES[name]
    if name == "classes":
        return jssvm.Problem(Multiclass(3), case.inputs[:, 0], case.labels, C=10.0, **options)
    return case.problem(**options)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def assert_optimal(name, problem, delta, solver="auto", tol=1e-3):
    case, slack = CASES[name], problem.rescaling == "slack"
    solution = jssvm.solve(problem, solver=solver, tol=tol)
    reference.assert_certified(solution, listed.optimum(case, delta, slack), tol)
    if name != "classes":
        assert listed.objective(case, delta, solution.weights, slack) <= solution.primal


@pytest.mark.parametrize(
    ("name", "loss", "rescaling"),
    [
        *(("full", loss, "margin") for loss in ("f1", "jaccard", misses_hurt)),
        *(slow("full", loss, "slack") for loss in ("f1", "jaccard", misses_hurt)),
        slow("full", "subset", "margin"),
        slow("full", jssvm.CostMatrix([[0, 1], [3, 0]]), "slack"),
        slow("edgeless", "f1", "margin"),
        slow("edgeless", jssvm.CostMatrix([[0, 1], [np.e, 0]]), "slack"),
        ("chains", ORDERED, "margin"),
        ("chains", ORDERED, "slack"),
        slow("chains", "subset", "margin"),
        slow("forbidding", "hamming", "slack"),
        slow("graphs", UNEVEN, "slack"),
        slow("classes", UNEVEN, "margin"),
        slow("classes", UNEVEN, "slack"),
    ],
)
def test_the_optimum_is_reached(name, loss, rescaling):
    assert_optimal(name, problem_of(name, loss=loss, rescaling=rescaling), listed.written_out(loss))


@pytest.mark.parametrize("solver", ["one_slack", slow("frank_wolfe"), slow("subgradient")])
def test_every_solver_with_an_oracle_serves(solver):
    problem = problem_of("chains", loss=ORDERED, rescaling="slack")
    assert_optimal("chains", problem, listed.written_out(ORDERED), solver, 1e-2)


@pytest.mark.parametrize(
    ("name", "loss", "rescaling"),
    [
        ("chains", ORDERED, "margin"),
        slow("chains", ORDERED, "slack"),
        slow("edgeless", jssvm.CostMatrix([[0, 1], [2, 0]], count=True), "slack"),
    ],
)
def test_nodes_are_weighted(name, loss, rescaling):
    rng = np.random.default_rng(0)
    weights = [rng.integers(3, size=len(y)) for y in CASES[name].labels]
    weights[0] *= 0

    def delta(i, truth, y):
        total = weights[i] @ np.array(loss.matrix)[truth, y]
        return total if loss.count else total / max(weights[i].sum(), 1)

    problem = problem_of(name, node_weight=weights).replace(loss=loss, rescaling=rescaling)
    assert_optimal(name, problem, delta)


def test_a_warm_start_drops_the_constraints_of_another_loss():
    """The two functions have one description, and the first one's dual is far too high."""
    large, small = (lambda fp, fn, scale=scale: scale * (fp + fn) for scale in (5, 1))
    start = jssvm.solve(problem_of("full", loss=large))
    solution = jssvm.solve(problem_of("full", loss=small), start=start)
    reference.assert_certified(solution, listed.optimum(CASES["full"], listed.written_out(small)))


def test_the_held_out_loss_is_the_training_loss():
    case, problem = CASES["full"], problem_of("full", loss="f1")
    solution, delta = jssvm.solve(problem), listed.written_out("f1")
    found = np.asarray(jssvm.predict(solution, case.inputs), int)
    expected = np.mean([delta(0, *pair) for pair in zip(case.labels, found, strict=True)])
    assert problem.mean_loss(solution.weights, "auto") == pytest.approx(expected, rel=1e-5)


def wide(edges, count=21):
    return reference.Case(models.MultiLabel(count, edges=edges), np.eye(count), np.eye(count))


LONG = reference.Case(models.Chain(3), [np.ones((40, 1))], [np.arange(40) % 3])


@pytest.mark.parametrize(
    ("case", "options", "advice"),
    [
        (wide("full"), {"loss": "f1"}, 'oracle="exact" to enumerate .* edges="none"'),
        (wide([(0, 1)], 27), {"rescaling": "slack"}, 'use edges="none", or rescaling="margin"'),
        (LONG, {"loss": UNEVEN, "rescaling": "slack"}, "whole multiples"),
        (LONG, {"loss": "f1"}, "on or off, and there are 3 classes"),
        (LONG, {"loss": "subset", "oracle": "greedy"}, 'use oracle="auto"'),
        (LONG, {"loss": "subset", "node_weight": np.ones((1, 40))}, "sample_weight"),
        (LONG, {"rescaling": "both"}, "rescaling must be"),
        (LONG, {"loss": lambda fp, fn: 1 + fp}, r"loss\(0, 0\) is 1, but .* must cost 0"),
        (LONG, {"loss": lambda fp, fn, positives: -fp}, r"loss\(1, 1, 40\) is -1"),
        (LONG, {"loss": lambda errors: errors}, "must take"),
        (LONG, {"loss": jssvm.Hamming}, "loss must be"),
        (LONG, {"loss": jssvm.CostMatrix([[0, 1], [1, 0]])}, r"must be \[3, 3\]"),
        (LONG, {"node_weight": [np.ones(39)]}, r"node_weight\[0\] must have shape \(40,\)"),
        (LONG, {"node_weight": [np.arange(40) - 1]}, r"node_weight\[0\]\[0\] is -1"),
        (LONG, {"node_weight": np.zeros((1, 40))}, "zero everywhere"),
    ],
)
def test_a_refusal_says_what_would_work(case, options, advice):
    with pytest.raises(ValueError, match=advice):
        case.problem(**options)


def test_m3n_refuses_what_is_not_linear():
    with pytest.raises(ValueError, match="m3n needs margin rescaling"):
        jssvm.solve(problem_of("edgeless", loss="f1"), solver="m3n")
