"""Structures: the scores of all possible outputs of one example.

`base.Structure` is the interface, and each structure must pass `tests/structures/test_contract.py`.
"""

from jssvm.structures.argmax import structure
from jssvm.structures.base import MRF, Marginals, Structure
from jssvm.structures.binary import BinaryMRF, binary_mrf, to_binary
from jssvm.structures.chain import ChainMRF, chain_mrf
from jssvm.structures.graph import ForestMRF, PairwiseMRF, pairwise_mrf

__all__ = [
    "MRF",
    "BinaryMRF",
    "ChainMRF",
    "ForestMRF",
    "Marginals",
    "PairwiseMRF",
    "Structure",
    "binary_mrf",
    "chain_mrf",
    "pairwise_mrf",
    "structure",
    "to_binary",
]
