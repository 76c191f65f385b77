"""The structured hinge as a differentiable loss, for scores that come from any network."""

import dataclasses
from collections.abc import Callable
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jssvm.choice import fitting_oracle
from jssvm.inference import Inference
from jssvm.inference.oracle import OracleLike
from jssvm.losses.hamming import Costs
from jssvm.losses.names import RESCALING, LossLike, as_loss
from jssvm.losses.nonlinear import of_counts, of_sums
from jssvm.losses.search import Search, search_of_table
from jssvm.runtime.options import check, require
from jssvm.structures import MRF
from jssvm.structures.padding import without_padding

_IGNORED = -100  # PyTorch's label for a node that the loss leaves out


def hinge_loss(
    mrf: MRF,
    labels: Any,
    *,
    oracle: OracleLike = "auto",
    loss: LossLike = "hamming",
    rescaling: str = "margin",
) -> Array:
    """Computes one example's structured hinge loss, which is differentiable in the scores.

    The loss is

        max over y of [Δ(labels, y) + score(y) − score(labels)].

    The oracle's answer μ is treated as a constant, so the gradient with respect to the scores is μ
    minus the indicators of `labels` (Danskin's theorem). The function works under `jit`, `vmap` and
    `grad` with any oracle.

    If some labels are unknown, the best completion of the known labels takes the place of the
    truth, and Δ counts only the nodes that are outside their allowed states (Yu and Joachims,
    2009).

    Args:
      mrf: The example's scores, as an MRF or a `jssvm.structure`.
      labels: The true states, of shape `[nodes]`. NaN and −100 mean unknown, and −1 marks a padding
        node, whose scores are ignored. A list may also hold None, and sets of allowed states.
        Alternatively, pass booleans of shape `[nodes, states]` that are True for the allowed
        states, and all False for padding. For a `jssvm.structure`, pass the indicators of the true
        output.
      oracle: A name, an `Oracle` or a function of an MRF. `"auto"` is exact where that is
        affordable.
      loss: The loss Δ, as in `Problem`.
      rescaling: `"margin"` for the formula above, or `"slack"` to maximise Δ(labels, y) · (1 +
        score(y) − score(labels)).

    Returns:
      A scalar that is at least 0. It is +∞ if `labels` is a forbidden labelling.

    Raises:
      ValueError: If a label is out of range, or the loss does not apply. Slack rescaling and losses
        of counts, such as `"f1"`, need every label to be known. They also need a chain, an MRF
        without edges, or an MRF small enough to enumerate.
    """
    labels, allowed, has_sets = _checked(mrf.labels_of(labels), len(mrf.node), mrf.states)
    check(RESCALING, rescaling=rescaling)
    loss, slack = as_loss(loss), rescaling == "slack"
    known = allowed is None or jnp.all(allowed.sum(axis=1) <= 1)
    if mrf.oracle:
        message = 'a jssvm.structure needs every label, rescaling="margin" and a Hamming loss'
        require(loss.additive and not slack, message)
        require(known, message)
        mrf, allowed = dataclasses.replace(mrf, node=jnp.where(known, mrf.node, jnp.nan)), None  # type: ignore[type-var]
    elif slack or not loss.additive:
        require(known, 'unknown labels need rescaling="margin" and a Hamming or CostMatrix loss')
        mrf, order = without_padding(mrf, labels >= 0)
        return jnp.where(known, _nonlinear_hinge(mrf, labels[order], oracle, loss, slack), jnp.nan)
    solve, costs = fitting_oracle(oracle, mrf, forest=False), loss.costs(mrf)  # type: ignore[union-attr]
    mrf, order = without_padding(mrf, labels >= 0)
    labels = labels[order]
    if allowed is None:
        augmented = costs.augment(mrf, labels)
    else:
        allowed = allowed[order] | (labels < 0)[:, None]
        completion = _completion(solve, mrf, labels, allowed)
        # If nothing is allowed the oracle may answer anything, and the loss must still be +∞.
        inside = allowed[jnp.arange(len(labels)), completion] & (labels >= 0)
        labels = jnp.where(inside, completion, labels)
        node = mrf.node + _set_losses(costs, mrf, labels, allowed, has_sets)
        augmented = dataclasses.replace(mrf, node=node)  # type: ignore[type-var]
    answer = solve(jax.lax.stop_gradient(augmented))
    violation = augmented.value(answer.marginals) - augmented.score(jnp.maximum(labels, 0))
    return jnp.where(violation <= 0, 0, violation)  # NaN scores must not pass for a loss of 0


def _completion(
    solve: Callable[[MRF], Inference], mrf: MRF, labels: Array, allowed: Array
) -> Array:
    """The best allowed labelling. The oracle runs only if some node has several allowed states.

    Traced labels may always hold −100, and under `vmap` a `cond` would run both of its branches. A
    `while_loop` of at most one iteration runs the oracle only for a batch that needs it.
    """
    restricted = jax.lax.stop_gradient(mrf.restricted(allowed))
    has_choice = jnp.any((allowed.sum(axis=1) > 1) & (labels >= 0))
    return jax.lax.while_loop(
        lambda carried: carried[0],
        lambda _: (jnp.array(False), solve(restricted).labels.astype(labels.dtype)),
        (has_choice, jnp.maximum(labels, 0)),
    )[1]


def _nonlinear_hinge(mrf: MRF, labels: Array, oracle: OracleLike, loss: Any, slack: bool) -> Array:
    def choose(search: Search) -> Search:
        return search.chosen(mrf, not mrf.dense and not len(mrf.as_pairwise().edges), oracle)

    if loss.additive:
        costs = of_sums(sums := loss.costs(mrf), choose(search_of_table(mrf, sums.table)))
    else:
        costs = of_counts(loss, slack, mrf, np.ones(len(labels) + 1), choose)
    worst, truth = (
        costs.separation(None, labels)(jax.lax.stop_gradient(mrf)),
        jnp.maximum(labels, 0),
    )
    cost, factor = costs.terms(mrf, labels, worst.marginals.node - mrf.indicators(truth).node)
    violation = cost + factor * (mrf.score(worst.labels) - mrf.score(truth))
    violation = jnp.where(
        mrf.score(truth) == -jnp.inf, jnp.inf, jnp.where(violation <= 0, 0, violation)
    )
    return jnp.where(jnp.isnan(mrf.node).any() | jnp.isnan(mrf.edge).any(), jnp.nan, violation)


def _set_losses(costs: Costs, mrf: MRF, labels: Array, allowed: Array, has_sets: bool) -> Array:
    """ℓ for partly known labels: each state has its lowest cost over the node's allowed states."""
    if mrf.node.ndim == 1 or not has_sets:  # each label is known, or wholly unknown
        return jnp.where(allowed.all(axis=1), 0, costs.node_losses(mrf, labels).T).T
    truths = jnp.where(allowed.T & (labels >= 0), jnp.arange(mrf.states)[:, None], labels)
    return jax.vmap(lambda truth: costs.node_losses(mrf, truth))(truths).min(axis=0)


def _checked(labels: Any, nodes: int, states: int) -> tuple[Array, Array | None, bool]:
    """Checks the labels, and converts all their forms to one.

    Returns one allowed state per node, or −1 for padding; the mask [nodes, states] of allowed
    states, or None if all labels are known; and whether a node may have a set of allowed states.
    """
    wrong = f"labels must be 0 to {states - 1}, or -1 for padding, or -100 or NaN if unknown"
    if isinstance(labels, list | tuple) or getattr(labels, "dtype", None) == np.dtype(object):
        labels = _from_objects(list(labels), states, wrong)
    labels = jnp.asarray(labels)
    if labels.dtype == bool and labels.shape == (nodes, states):
        return jnp.where(labels.any(axis=1), labels.argmax(axis=1), -1), labels, True
    chex.assert_shape(labels, (nodes,))
    unknown = jnp.isnan(labels) | (labels.astype(jnp.int32) == _IGNORED)
    labels = jnp.where(unknown, 0, labels).astype(jnp.int32)
    require(jnp.all((labels >= -1) & (labels < states)), wrong)
    if not isinstance(unknown, jax.core.Tracer) and not unknown.any():
        return labels, None, False
    return labels, unknown[:, None] | (labels[:, None] == jnp.arange(states)), False


def _from_objects(labels: list, states: int, wrong: str) -> Any:
    """Converts a list to a mask [nodes, states] if it holds a set, None or pandas' NA."""

    def is_number(label: Any) -> bool:
        return hasattr(label, "__float__")

    if all(is_number(label) or isinstance(label, list | tuple) for label in labels):
        return labels
    allowed = np.zeros((len(labels), states), bool)
    for row, label in zip(allowed, labels, strict=True):
        if isinstance(label, set | frozenset):
            require(label and label <= set(range(states)), f"{wrong}, but got the set {label}")
            row[list(map(int, label))] = True
        elif label is None or (label != label) is label or label != label:  # None, NA or NaN
            row[:] = True
        else:
            require(label in (_IGNORED, *range(-1, states)), wrong)
            row[:] = (np.arange(states) == label) | (label == _IGNORED)
    return allowed
