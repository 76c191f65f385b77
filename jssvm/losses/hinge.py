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
from jssvm.losses.names import RESCALING, as_loss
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
    loss: Any = "hamming",
    rescaling: str = "margin",
) -> Array:
    """max over y of [Δ(labels, y) + score(y) − score(labels)], for one example.

    The oracle's answer μ is held fixed, so the gradient in the scores is μ less the indicators of
    `labels` (Danskin's theorem). It works under `jit`, `vmap` and `grad` with any oracle.

    If labels are unknown, their best completion stands in for them, and Δ counts only the nodes
    outside their allowed states (Yu and Joachims, 2009).

    Args:
      mrf: the scores: an MRF, or a `jssvm.structure`, whose labels are its indicators.
      labels: [nodes], the true states. NaN and −100 are unknown, and −1 marks padding, whose
        scores do not count. A list may also hold None, and sets of allowed states. Or
        [nodes, states] bools, True where a state is allowed; padding allows none.
      oracle: a name, an `Oracle` or a function. "auto" is exact where that is affordable.
      loss: as in `Problem`.
      rescaling: "margin", or "slack" for Δ(labels, y) · [1 + score(y) − score(labels)]. That, and a
        loss of counts, need every label, and a chain or an MRF small enough to enumerate.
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
    solve, costs = fitting_oracle(oracle, mrf, forest=False), loss.costs(mrf)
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
    """The best allowed labelling. The oracle runs only if some node has a choice.

    Any traced labels might hold −100, and under `vmap` a `cond` would run the oracle for all of
    them. A loop of at most one turn runs it only for a batch that needs it.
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
    """ℓ, where a state costs the least that it would under any allowed truth."""
    if mrf.node.ndim == 1 or not has_sets:  # each label is known, or wholly unknown
        return jnp.where(allowed.all(axis=1), 0, costs.node_losses(mrf, labels).T).T
    truths = jnp.where(allowed.T & (labels >= 0), jnp.arange(mrf.states)[:, None], labels)
    return jax.vmap(lambda truth: costs.node_losses(mrf, truth))(truths).min(axis=0)


def _checked(labels: Any, nodes: int, states: int) -> tuple[Array, Array | None, bool]:
    """An allowed state [nodes], −1 on padding; [nodes, states] if a label may be unknown; and
    whether a node may allow only some states."""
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
    """Bools [nodes, states] if the list holds a set, None or pandas' NA; else the list."""

    def is_number(label: Any) -> bool:
        return hasattr(label, "__float__")

    if all(is_number(label) or isinstance(label, list | tuple) for label in labels):
        return labels
    allowed = np.zeros((len(labels), states), bool)
    for row, label in zip(allowed, labels, strict=True):
        if isinstance(label, set | frozenset):
            require(label and label <= set(range(states)), f"{wrong}, and not {label}")
            row[list(map(int, label))] = True
        elif label is None or (label != label) is label or label != label:  # None, NA or NaN
            row[:] = True
        else:
            require(label in (_IGNORED, *range(-1, states)), wrong)
            row[:] = (np.arange(states) == label) | (label == _IGNORED)
    return allowed
