"""The values of the options that are left at "auto" and need no search.

If C is a number, they all take the values that leave the documented objective unchanged.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from jssvm.estimators.inputs import hosts
from jssvm.estimators.inputs.containers import numbers
from jssvm.features import Kernel
from jssvm.features.scaling import Scaling
from jssvm.losses.names import LossLike
from jssvm.models.base import Model, checked_features
from jssvm.models.packing import Unpacked
from jssvm.problems.prices import checked_sample_weight
from jssvm.runtime import devices
from jssvm.runtime.arrays import Matrix
from jssvm.runtime.options import FLAG, Rule, check, number, one_of, require
from jssvm.selection.selector import is_auto
from jssvm.training.scale import SAMPLED_ROWS

# The longest ‖x‖ that rows keep. Beside long rows, the penalty holds down the intercept and the
# edges, whose features are 1. With centred rows, only those can make a label rare. Word features
# can do that too, so their rows may be longer: 8 is the length of about 60 words.
_LONGEST_CENTRED, _LONGEST = 1.0, 8.0
_NEAR = 1.5  # a divisor within this factor of 1 would hardly change a prediction
_PAIRS = Rule("pairs", lambda value: not isinstance(value, str))  # the model checks them


def seed(estimator: BaseEstimator) -> int:
    """The seed that the option `random_state` gives."""
    return int(check_random_state(estimator.random_state).randint(2**31))


def loss(estimator: BaseEstimator, model: Model) -> LossLike:
    """The loss. Chains and graphs count their errors, so that a node of a long one counts fully."""
    if not is_auto(estimator.loss):
        return estimator.loss
    return "hamming_count" if is_auto(estimator.C) and model.rows_vary else "hamming"


def edges(estimator: BaseEstimator) -> str | ArrayLike | None:
    """The option `edges` with its default resolved, or None if the estimator has no such option."""
    if getattr(estimator, "edges", "") is not None:
        return getattr(estimator, "edges", None)
    if given_negative_weight(estimator) != 1:
        return "none"
    return "auto" if is_auto(estimator.C) and not hosts.are_several(estimator.devices) else "full"


def first_edges(
    estimator: BaseEstimator,
    states: np.ndarray,
    sample_weight: ArrayLike | None,
    tree: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> str | ArrayLike | None:
    """The edges that training starts with. `tree(states, weights)` gives the Chow-Liu tree."""
    option = edges(estimator)
    check(one_of("full", "none", "tree", "auto") | _PAIRS, edges=option)
    if not one_of("tree", "auto").holds(option):
        return option
    if option == "auto":
        return "none"  # the search starts without edges, and adds those that help
    weight = checked_sample_weight(sample_weight, len(states))
    if hosts.are_several(estimator.devices):
        parts = hosts.from_all(estimator.devices, [states.tolist(), weight.tolist()])
        states, weight = map(np.concatenate, zip(*parts, strict=True))
    return tree(states, weight) if weight.any() else "none"


def given_negative_weight(estimator: BaseEstimator) -> float:
    """The option `negative_weight` if the estimator has it and it is a number, and otherwise 1."""
    weight = getattr(estimator, "negative_weight", 1)
    share = number("a number above 0, up to 1", lambda value: 0 < value <= 1)
    check(share | one_of("auto"), negative_weight=weight)
    return 1.0 if is_auto(weight) else float(weight)


def tries_negative_weight(estimator: BaseEstimator) -> bool:
    """Whether the search may lower the weight of labels that are off. That needs no edges."""
    is_open = is_auto(estimator.C) and is_auto(getattr(estimator, "negative_weight", None))
    return is_open and str(edges(estimator)) in ("auto", "none")


def scales(estimator: BaseEstimator) -> bool:
    """Whether to scale the columns. A user's own kernel or `gamma` is meant for unscaled ones."""
    option, kernel = estimator.scale, estimator.kernel
    if not is_auto(option):
        return not FLAG.holds(option) or bool(option)
    if isinstance(kernel, Kernel) or callable(kernel):
        return False
    return is_auto(estimator.C) and (kernel == "linear" or estimator.gamma == "scale")


def features(model: Model, inputs: Any) -> Unpacked:
    """The unpacked inputs, with features that are checked but not yet rounded to float32."""
    unpacked = model.unpack(inputs)
    return dataclasses.replace(unpacked, matrix=checked_features(unpacked, unrounded=True))


def scaling(
    estimator: BaseEstimator, unpacked: Unpacked, sample_weight: ArrayLike | None
) -> Scaling | None:
    """The scaling of the columns, if any. Examples of weight 0 do not count towards it."""
    if not scales(estimator):
        return None
    matrix, option = unpacked.matrix, estimator.scale
    if not (is_auto(option) or FLAG.holds(option)):
        wanted = f'scale must be "auto", True, False or {matrix.shape[1]} positive numbers'
        require(np.shape(option) == matrix.shape[1:], f"{wanted}, not {option!r}")
        given = np.asarray(numbers([option], "scale", "[features]"), float)[0]
        require(np.all((given > 0) & (given < np.inf)), wanted)
        return Scaling(np.zeros(len(given)), given)
    counted = checked_sample_weight(sample_weight, len(unpacked.sizes)) > 0
    if counted.any() and not counted.all():
        matrix = matrix[counted.repeat(unpacked.sizes[:, 0])]
    mesh = devices.as_mesh(estimator.devices)
    return Scaling.of(matrix, centre=bool(estimator.fit_intercept), mesh=mesh)


def row_length(estimator: BaseEstimator, matrix: Matrix, scaling: Scaling | None) -> float | None:
    """The divisor that brings the scaled rows to a length near the intercept's and edges' 1.

    It is None if they are near enough already.
    """
    if not (scaling and is_auto(estimator.C) and estimator.kernel == "linear"):
        return None
    rows = scaling(matrix[:: -(-matrix.shape[0] // SAMPLED_ROWS)])
    mesh = devices.as_mesh(estimator.devices)
    length = devices.over_hosts(mesh, (rows * rows).sum() / rows.shape[0]).mean() ** 0.5 or 1.0
    centred = np.mean(scaling.mean != 0) > 0.5
    factor = length / np.clip(length, 1, _LONGEST_CENTRED if centred else _LONGEST)
    return None if 1 / _NEAR < factor < _NEAR else float(f"{factor:.2g}")
