import numpy as np
import pytest

from jssvm import models
from jssvm.runtime.padding import padded, stacked


@pytest.mark.parametrize("seed", range(5))
def test_packing_keeps_each_examples_rows_and_edges(seed):
    rng = np.random.default_rng(seed)
    graphs = []
    for nodes in rng.integers(2, 7, size=6):
        edges = [rng.choice(nodes, 2, replace=False) for _ in range(rng.integers(5))]
        graphs.append((rng.normal(size=(nodes, 3)), np.array(edges, int).reshape(-1, 2)))
    unpacked, members = models.Graph(2).unpack(graphs), np.array([4, -1, 0, 4, 2])
    examples = unpacked.pack(members, 8, 5)
    features, (ends, _) = padded(unpacked.matrix, examples.rows), examples.structure
    assert (examples.rows[1] == -1).all() and not features[1].any()
    for place in np.flatnonzero(members >= 0):
        x, edges = graphs[members[place]]
        np.testing.assert_array_equal(features[place], np.pad(x, [(0, 8 - len(x)), (0, 0)]))
        spare = [(0, 5 - len(edges)), (0, 0)]
        np.testing.assert_array_equal(ends[place], np.pad(edges, spare, constant_values=-1))


def test_arrays_that_are_all_empty_become_padding():
    np.testing.assert_array_equal(stacked([np.zeros((0, 2))] * 3, 4, -1, int), -np.ones((3, 4, 2)))
