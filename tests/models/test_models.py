import functools
import itertools

import jax
import numpy as np
import pytest
from sklearn.metrics import mutual_info_score

import jssvm
from jssvm import models
from tests.solvers import reference


@pytest.mark.parametrize(
    "make",
    [
        reference.multilabel,
        functools.partial(reference.multilabel, edges=[(3, 1), (1, 3), (0, 4)]),
        reference.chains,
        functools.partial(reference.chains, edge_features=2, symmetric=True),
        reference.graphs,
        functools.partial(reference.graphs, edge_features=2),
    ],
)
def test_joint_feature_is_the_one_written_out(make):
    case = make()
    psi = jax.jit(functools.partial(models.joint_feature, case.model, case.model.zeros(3)))
    found = reference.flat(psi(case.inputs[0], case.labels[0]))
    np.testing.assert_allclose(found, case.psi(0, case.labels[0]), atol=1e-5)


def test_joint_feature_keeps_fractional_edge_marginals():
    model, edge = models.MultiLabel(2), np.array([[0, 0.5], [0, 0]])
    halves = jssvm.Marginals(np.full(2, 0.5), edge)
    psi = models.joint_feature(model, model.zeros(1), np.array([4.0]), halves)
    assert psi.node.tolist() == [[2, 2]] and psi.edge.tolist() == [0.5]


def test_chow_liu_has_the_most_information_of_all_trees():
    rng = np.random.default_rng(0)
    Y = (rng.normal(size=(300, 4)) @ rng.normal(size=(4, 4)) > 0) * 1
    pairs = models.MultiLabel(4).pairs

    def information(tree):
        return sum(mutual_info_score(Y[:, u], Y[:, v]) for u, v in tree)

    triples = (pairs[list(three)] for three in itertools.combinations(range(6), 3))
    best = max(information(tree) for tree in triples if len(np.unique(tree)) == 4)
    assert information(models.chow_liu(Y)) == pytest.approx(best)
    assert len(models.chow_liu(np.c_[Y, np.zeros(300), np.ones(300)])) == 5


def test_grid_edges_join_exactly_the_neighbours():
    cells = np.argwhere(np.ones((3, 4)))
    for diagonals, norm in [(False, 1), (True, np.inf)]:
        near = np.linalg.norm(cells[:, None] - cells, norm, axis=2) == 1
        edges = np.sort(models.grid_edges(3, 4, diagonals=diagonals), axis=1)
        assert sorted(edges.tolist()) == np.argwhere(np.triu(near)).tolist()


@pytest.mark.parametrize("edge", [(0, 4), (-1, 2), (1, 1)])
def test_bad_edges_are_named(edge):
    with pytest.raises(ValueError, match="two different labels"):
        models.MultiLabel(4, edges=[edge])
    graphs = [(np.ones((4, 1)), [(0, 1)]), (np.ones((4, 1)), [edge])]
    with pytest.raises(ValueError, match="example 1: edge"):
        jssvm.Problem(models.Graph(2), graphs, np.zeros((2, 4), int))
