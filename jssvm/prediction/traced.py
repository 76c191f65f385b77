"""Prediction as a pure function: for traced weights or inputs, and for a user's own structure."""

from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jssvm.choice import fitting_oracle
from jssvm.features.kernels import gram_matrix
from jssvm.inference.oracle import OracleLike, as_oracle
from jssvm.inference.result import ask
from jssvm.models.base import Model
from jssvm.runtime import devices
from jssvm.runtime.arrays import default_float, is_traced, matmul, take
from jssvm.runtime.pytree import Tree

if TYPE_CHECKING:
    from jssvm.prediction import Predictor

_EXAMPLES_AT_ONCE = 256  # enough to fill vector lanes, and few enough for any oracle's memory


def applies(predictor: "Predictor", inputs: Any) -> bool:
    """Whether the host cannot serve this request."""
    if is_traced((predictor.weights, inputs)):
        return True
    if predictor.weights.node.size or predictor.kernel:
        return False
    first = take(predictor.model.unpack(inputs).stack(np.zeros(1, int), 1, 0), 0)
    return bool(jax.eval_shape(predictor.model, predictor.own_weights, first).oracle)


def decode(predictor: "Predictor", inputs: Any, decoder: OracleLike) -> Tree:
    """The best output of each input, stacked."""
    unpacked, (node, edge) = predictor.model.unpack(inputs), predictor.weights
    (rows, edges), count = unpacked.sizes.max(axis=0), len(unpacked.sizes)
    if (
        predictor.feature_map
        or predictor.scaling
        or hasattr(unpacked.matrix, "toarray")
        or unpacked.sizes[:, 0].min() < rows
    ):
        raise TypeError(
            "a traced prediction needs dense inputs of one size, and no feature map or scaled "
            "kernel: return the fit from jit or vmap, and predict outside"
        )
    features = jnp.asarray(unpacked.matrix, default_float())
    if predictor.kernel:
        features = gram_matrix(predictor.kernel, features, predictor.support, predictor.intercept)
    elif predictor.intercept:
        features = jnp.pad(features, [(0, 0), (0, 1)], constant_values=1)
    if features.shape[1] != len(node):
        raise ValueError(
            f"there are {unpacked.matrix.shape[1]} features, but the model has another number"
        )
    scores = (
        matmul(features, node).reshape(count, rows, -1) if node.size else jnp.zeros((count, 1, 0))
    )
    examples = scores, unpacked.stack(np.arange(count), rows, edges)
    decoder = decoder if isinstance(decoder, str) else as_oracle(decoder)
    found = _decode(
        None,
        *jax.lax.stop_gradient((edge, examples)),
        model=predictor.model,
        forest=bool(unpacked.forest),
        decoder=decoder,
    )
    return devices.fetch(found)


@devices.program
def _decode(
    edge: Tree, examples: tuple, *, model: Model, forest: bool, decoder: OracleLike
) -> Tree:
    def one(example: tuple[Array, Tree]) -> Tree:
        structure = model.mrf(example[0], edge, example[1])
        structure = structure.as_forest() if forest else structure
        return structure.output(ask(fitting_oracle(decoder, structure, forest), structure).labels)

    return jax.lax.map(one, examples, batch_size=min(_EXAMPLES_AT_ONCE, len(examples[0])))
