"""Ordinary multiclass classification, as an MRF with one node."""

import dataclasses

import jax.numpy as jnp
import numpy as np
from jax import Array

from jssvm.models.base import Model, Weights, zeros
from jssvm.models.packing import Unpacked
from jssvm.runtime.arrays import Matrix, matmul
from jssvm.structures import ChainMRF, chain_mrf


@dataclasses.dataclass(frozen=True)
class Multiclass(Model):
    """One node with K states: score = x·node[:, y]. A data set is a matrix [n, d]."""

    states: int

    @property
    def nodes_vary(self) -> bool:
        return True

    def transitions(self, edge: Array) -> np.ndarray:
        return np.broadcast_to(0.0, (self.states + 1, self.states))

    def zeros(self, features: int) -> Weights:
        return Weights(zeros(features, self.states), zeros(0))

    def mrf(self, scores: Array, edge: Array, structure: None) -> ChainMRF:
        return chain_mrf(scores, jnp.zeros((0, self.states, self.states), scores.dtype))

    def unpack(self, inputs: Matrix) -> Unpacked:
        return Unpacked(inputs, np.tile([1, 0], (inputs.shape[0], 1)), forest=True)

    def __call__(self, weights: Weights, x: Array) -> ChainMRF:
        return self.mrf(matmul(x[None], weights.node), weights.edge, None)
