"""Layout, losses and users' own models."""

import dataclasses
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from sklearn.metrics.pairwise import rbf_kernel

import jssvm
from jssvm import models
from jssvm.solvers import M3N
from jssvm.training.warm_start import identity
from tests.solvers import reference
from tests.solvers.reference import assert_certified


def test_a_few_long_examples_do_not_pad_the_rest():
    lengths = [5] * 2000 + [3000, 4000]
    X, Y = [np.ones((n, 1)) for n in lengths], [np.zeros(n, int) for n in lengths]
    groups = jssvm.Problem(models.Chain(2), X, Y).data.groups
    assert sum(group.rows.size for group in groups) < 1.3 * sum(lengths)


@pytest.mark.parametrize("solver", ["frank_wolfe", "cutting_plane", "m3n"])
def test_padding_and_groups_change_nothing(solver):
    """A long example of weight 0 splits the data into groups, and leaves the optimum alone."""
    case = reference.chains()
    X, Y = [np.ones((900, 3)), *case.inputs], [np.zeros(900, int), *case.labels]
    problem = jssvm.Problem(case.model, X, Y, C=10.0, sample_weight=np.arange(13) > 0)
    assert len(problem.data.groups) == 2
    solution = jssvm.solve(problem, solver=solver)
    assert_certified(solution, case.optimum())
    together, alone = jssvm.predict(solution, X), jssvm.predict(solution, X[2:5])
    assert [len(y) for y in together] == [len(y) for y in Y]
    assert all(map(np.array_equal, together[2:5], alone))


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e39])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_a_bad_feature_is_named(value, form):
    case = reference.chains()
    case.inputs[3][2, 1] = value
    with pytest.raises(ValueError, match="example 3, node 2, feature 1"):
        dataclasses.replace(case, inputs=list(map(form, case.inputs))).problem()


@pytest.mark.parametrize("labels", [[0, 3, 0], [0, 0.5, 0], [0, -1, 0], [0, 0]])
def test_a_bad_label_is_named(labels):
    case = reference.chains()
    case.labels[3] = np.array(labels)
    with pytest.raises(ValueError, match="example 3"):
        case.problem()


@pytest.mark.parametrize("binary", [True, False])
def test_costs_are_as_documented(binary):
    rng = np.random.default_rng(0)
    cost, positive, negative = rng.random((3, 3))
    loss = jssvm.Hamming(count=binary, cost=cost, false_positive=positive, false_negative=negative)
    mrf = (
        jssvm.binary_mrf(np.ones(3), np.zeros((3, 3)))
        if binary
        else jssvm.chain_mrf(np.ones((3, 3)), np.eye(3))
    )
    ys = np.array(list(itertools.product(range(2 if binary else 3), repeat=3)))
    truth, given = np.repeat(ys, len(ys), axis=0), np.tile(ys, (len(ys), 1))
    if binary:
        expected = (cost * (positive * (given > truth) + negative * (given < truth))).sum(1)
    else:
        expected = ((given != truth) * cost[truth] * (negative[truth] + positive[given]) / 2).mean(
            1
        )
    found = jax.vmap(loss.costs(mrf).between, (None, 0, 0))(mrf, truth, given)
    np.testing.assert_allclose(found, expected, atol=1e-6)


def own_model(w, x):
    return jssvm.binary_mrf(x @ w["node"], jnp.triu(w["edge"], 1))


def own_oracle(mrf):
    return jssvm.inference.exhaustive(mrf)


@pytest.mark.parametrize(
    ("oracle", "solver"),
    [
        ("relaxed", "auto"),
        (own_oracle, "auto"),
        *(("exact", s) for s in ["frank_wolfe", "one_slack", "subgradient"]),
    ],
)
def test_a_function_is_a_model(oracle, solver):
    case, like = reference.multilabel(), {"node": np.ones((3, 5)), "edge": np.ones((5, 5))}
    problem = jssvm.Problem(own_model, case.inputs, case.labels, like=like, C=10.0, oracle=oracle)
    solution = jssvm.solve(problem, solver=solver, tol=1e-2)
    assert_certified(solution, case.optimum(relaxed=oracle == "relaxed"), 1e-2)
    best = jax.vmap(lambda x: own_oracle(own_model(solution.weights, x)).labels)(case.inputs)
    np.testing.assert_array_equal(jssvm.predict(solution, case.inputs), best)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda w, x: jssvm.binary_mrf(jnp.tanh(x @ w), np.zeros((5, 5))), "linear"),
        # Beside node scores in the hundreds, the bend of a small edge score is easy to miss.
        (
            lambda w, x: jssvm.binary_mrf(100 * x @ w, jax.nn.relu(w[0, 0]) * np.eye(5, k=1)),
            "linear",
        ),
        (lambda w, x: x @ w, "must return an MRF"),
    ],
)
def test_a_function_that_is_no_model_is_refused(model, message):
    case = reference.multilabel()
    with pytest.raises(ValueError, match=message):
        jssvm.Problem(model, case.inputs, case.labels, like=np.zeros((3, 5)))


def test_padding_with_scores_is_refused():
    case, like = reference.multilabel(), {"node": np.ones((3, 5)), "edge": np.ones((5, 5))}
    case.labels[7, 2] = -1
    with pytest.raises(ValueError, match="example 7 has the label -1 on node 2"):
        jssvm.Problem(own_model, case.inputs, case.labels, like=like)


def test_padding_with_edges_is_refused():
    def chain(w, x):
        return jssvm.chain_mrf(x["rows"] @ w, w, length=x["length"])

    rows, labels = np.ones((2, 4, 3)), np.array([[0, 1, 2, 1], [2, 1, -1, -1]])
    rows[1, 2:], like = 0, np.zeros((3, 3))
    jssvm.Problem(chain, {"rows": rows, "length": np.array([4, 2])}, labels, like=like)
    with pytest.raises(ValueError, match="example 1 has an edge with scores"):
        jssvm.Problem(chain, {"rows": rows, "length": np.array([4, 4])}, labels, like=like)


def test_huge_sample_weights_are_only_shares():
    case = reference.multilabel()
    solution = jssvm.solve(case.problem(sample_weight=np.full(24, 1e308)))
    assert_certified(solution, case.optimum(relaxed=True))


def test_an_oracle_must_return_an_inference():
    with pytest.raises(ValueError, match="must return an Inference"):
        jssvm.solve(reference.multilabel().problem(oracle=lambda mrf: mrf.node > 0))


def test_functions_of_one_name_do_not_share_solver_states():
    case = reference.multilabel()
    kernels = [jssvm.features.Kernel(lambda a, b, s=s: s * a @ b.T) for s in (1, 1, 2)]
    first, same, other = (identity(case.problem(kernel=k), M3N())[0].tolist() for k in kernels)
    assert first == same != other


@pytest.mark.parametrize("make", [reference.multilabel, reference.chains])
@pytest.mark.parametrize("seed", range(4))
def test_separable_data_converge_at_a_large_c(make, seed):
    case = make(seed)
    if make is reference.chains:
        case.labels = [x.argmax(axis=1) for x in case.inputs]
    else:
        case.labels = (case.inputs[:, [0, 1, 2, 0, 1]] > 0) * 1
    solution = jssvm.solve(case.problem(C=1e5))
    assert_certified(solution, case.optimum(relaxed=True, C=1e5))
    assert case.exact_objective(solution.weights, C=1e5) <= solution.primal


def test_a_graph_is_decoded_alike_whatever_comes_with_it():
    case = reference.graphs()
    solution, rng = jssvm.solve(case.problem()), np.random.default_rng(0)
    grid = rng.normal(size=(30, 3)), models.grid_edges(5, 6)
    tree = grid[0], np.c_[np.arange(29) // 2, np.arange(1, 30)]
    graphs = [tree, grid, case.inputs[2]]
    together = solution.predictor.decode(graphs, "auto")
    assert together["proved"][[0, 2]].all()
    for graph, labels in zip(graphs, together["labels"], strict=True):
        np.testing.assert_array_equal(jssvm.predict(solution, [graph])[0], labels)


@dataclasses.dataclass
class Boastful:
    """An oracle whose bound is false. It also has no hash."""

    def __call__(self, mrf):
        started = jnp.ptp(jnp.abs(mrf.node - mrf.off)) > 0
        labels = own_oracle(mrf).labels * started  # all off, while the weights are 0
        return jssvm.inference.result.from_labels(mrf, labels, optimal=True)


def test_crossed_bounds_are_never_called_converged():
    problem = reference.multilabel().problem(oracle=Boastful(), C=0.1)
    with pytest.warns(jssvm.ConvergenceWarning, match="neither holds"):
        solution = jssvm.solve(problem, tol=0, max_iter=50)
    assert (solution.status, solution.primal, solution.dual) == ("uncertified", np.inf, 0)


def test_a_kernel_never_sees_padding():
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(33, 3)), rng.integers(2, size=(33, 5))
    # Rows of zeros as padding would pull the centre away from rows this far from the origin.
    kernel = jssvm.features.Kernel(gamma=0.5)
    gram = jssvm.Problem(models.MultiLabel(5), X + 1e4, Y, kernel=kernel).score_map.features.matrix
    np.testing.assert_allclose(gram[:33, :33], rbf_kernel(X, gamma=0.5), atol=2e-3)


def test_m3n_and_the_cutting_plane_agree_across_groups():
    rng, case = np.random.default_rng(0), reference.chains()
    X = [rng.normal(size=(400, 3)), *case.inputs * 2]
    Y = [rng.integers(3, size=400), *case.labels * 2]
    problem = jssvm.Problem(case.model, X, Y, C=10.0)
    assert len(problem.data.groups) == 2
    fits = [jssvm.solve(problem, solver=s, tol=0.02) for s in ("m3n", "cutting_plane")]
    assert [fit.status for fit in fits] == ["converged"] * 2
    assert max(fit.dual for fit in fits) <= min(fit.primal for fit in fits)
