import numpy as np
import pytest

from jssvm.datasets import read_uai

NETWORK = """MARKOV
2
2 3
4
1 0
2 1 0
2 0 1
0

2 0.5 1.5
6 1 2
  0 4
  5 6
6 1 1 2 1 1 1
1 2
"""


def test_factors_are_transposed_merged_and_padded(write):
    node, edges, edge = read_uai(write("a.uai", NETWORK))
    assert edges.tolist() == [[0, 1]]
    np.testing.assert_allclose(np.exp(node), [[1, 3, 0], [1, 1, 1]])
    np.testing.assert_allclose(np.exp(edge), [[[1, 0, 10], [2, 4, 6], [0, 0, 0]]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("MARKOV 3 2 2 2 1 3 0 1 2", "factor 0 has 3 variables"),
        ("MARKOV 2 2 2 1 2 0 2", "expected a variable from 0 to 1"),
        ("MARKOV 2 1000000 2 1 2 0 1", "past the limit"),
        ("MARKOV 1000000000000 2", "ends where a number of states"),
        (NETWORK[:-3], "ends where the entries of factor 3"),
        (NETWORK + "7", "follows the last factor"),
        (NETWORK.replace("0.5", "-0.5"), "line 10: an entry must be a finite number from 0 up"),
        (NETWORK.replace("2 0.5", "3 0.5"), "expected 2, the size of factor 0"),
        ("1 1:2", "expected MARKOV or BAYES"),
    ],
)
def test_refusals_name_the_cause(refusal, text, cause):
    assert cause in refusal(read_uai, "a.uai", text)
