"""`partial_fit`: growing a model by a batch's features and classes, and learning from the batch.

The model that predicts is a mean of the weights along the way. `online_` holds the latest weights
themselves and their rates, from which the next batch goes on.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from jssvm.choice import is_own
from jssvm.estimators.fitting import automatic, partial_labels, sizes
from jssvm.estimators.fitting.problem import build_problem
from jssvm.estimators.fitting.renaming import Renaming, snapshot
from jssvm.estimators.inputs import hosts
from jssvm.estimators.inputs.containers import listed, selected, text_names
from jssvm.estimators.inputs.node_features import feature_names
from jssvm.features.explicit import with_ones
from jssvm.features.scaling import ColumnStatistics, Scaling
from jssvm.labels.tag_schemes import schemes_kept
from jssvm.labels.truth import Truth
from jssvm.labels.unknown_marks import Label
from jssvm.losses.names import as_loss
from jssvm.models import Chain
from jssvm.models.base import Model, Weights, checked_features
from jssvm.prediction import Predictor
from jssvm.problems.prices import checked_sample_weight
from jssvm.problems.python_problem import PythonProblem
from jssvm.runtime import devices, limits
from jssvm.runtime.arrays import default_float
from jssvm.runtime.options import FLAG, POSITIVE, check, require
from jssvm.runtime.pytree import Tree, hashable
from jssvm.selection.selector import is_auto, is_searched
from jssvm.training import online
from jssvm.training.online import Memory
from jssvm.training.scale import usual_c

# The attributes that describe a fit's own weights and data, and are false after another batch.
_OF_A_FIT = "primal_ dual_ estimate_ slack_ history_ n_iter_ solver_ calibration_ _resume"


def partial_fit(
    before: BaseEstimator,
    X: Any,
    y: Any,
    sample_weight: ArrayLike | None,
    classes: Iterable[Label] | None,
) -> dict[str, Any]:
    """Returns the estimator's attributes after the batch, without changing the estimator."""
    _check_options(before)
    estimator, X, y = snapshot(before), listed(X), listed(y)
    first = not hasattr(before, "predictor_")
    inputs = estimator._inputs(X, reset=True) if first else _grown_inputs(estimator, X)
    truth = _grown_truth(estimator, y, inputs, classes)
    weight = checked_sample_weight(sample_weight, len(truth.states))
    if getattr(estimator, "class_weight", None) is not None:
        weight = estimator._weighed(truth.states, weight)
    if first:
        predictor = _blank(estimator, inputs, truth)
        memory = _memory(estimator, predictor.weights)
    else:
        predictor, memory = _grown(before, estimator, inputs, truth)
    if hasattr(estimator, "scale_") and (first or hasattr(before, "column_statistics_")):
        predictor, memory = _rescaled(estimator, predictor, memory, inputs)
    learn = functools.partial(_learnt, estimator, predictor, memory, inputs, truth)
    weights = _after_batch(estimator, predictor.weights, weight, learn, first)
    estimator.predictor_ = dataclasses.replace(predictor, weights=weights)
    return _without_bounds(estimator)


def partial_fit_in_python(
    estimator: BaseEstimator, problem: PythonProblem, weight: np.ndarray
) -> dict[str, Any]:
    """`partial_fit` for a copy of a `StructuredSVM`. If Ψ has grown, its new features are last."""
    first, size = not hasattr(estimator, "coef_"), problem.data.size
    if first and is_auto(estimator.C):
        estimator.C_ = usual_c(problem)
    mean = np.zeros(size) if first else estimator.coef_
    require(len(mean) <= size, f"size_joint_feature has fallen from {len(mean)} to {size}")
    mean, memory = jax.tree.map(
        lambda w: np.pad(w, (0, size - len(w))), (mean, _memory(estimator, mean))
    )
    learn = functools.partial(online.learn_in_python, problem, memory)
    estimator.coef_ = _after_batch(estimator, mean, weight, learn, first)
    return _without_bounds(estimator)


def _memory(estimator: BaseEstimator, mean: Tree) -> Memory:
    """The state that the next batch starts from. After a fit, it holds the fitted weights."""
    if hasattr(estimator, "online_"):
        return Memory(*estimator.online_["memory"])
    return Memory(mean, jax.tree.map(np.zeros_like, mean))


def _after_batch(
    estimator: BaseEstimator,
    mean: Tree,
    weight: np.ndarray,
    learn: Callable[[np.ndarray, int], tuple[Memory, Tree]],
    first: bool,
) -> Tree:
    """The running `mean` after `learn(prices, seed)`. It sets `online_`."""
    # C is for the examples of the last fit, or else of the first batch.
    examples = len(getattr(estimator, "slack_", weight))
    earlier = getattr(
        estimator, "online_", {"examples": examples, "seen": 0 if first else examples}
    )
    count = int(np.count_nonzero(weight))
    seen = earlier["seen"] + count
    memory, own = learn(
        weight * _price(estimator, earlier["examples"]), automatic.seed(estimator) + seen
    )
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(own)):
        raise ValueError(
            "the weights overflowed, or an example has no allowed labelling: scale the features "
            "down, and check the labels"
        )
    estimator.online_ = earlier | {"memory": tuple(memory), "seen": seen}
    share = online.share_of_mean(count, seen)
    return jax.tree.map(lambda old, new: old + share * (new - old), mean, own)


def _without_bounds(estimator: BaseEstimator) -> dict[str, Any]:
    """The estimator's attributes, without the certificate of any earlier fit."""
    kept = {name: value for name, value in vars(estimator).items() if name not in _OF_A_FIT.split()}
    return kept | {"status_": "uncertified"} if hasattr(estimator, "C") else kept


def _price(estimator: BaseEstimator, examples: int) -> float:
    """Returns C / `examples`, and sets `C_`. A perceptron has no C, and gets 1."""
    if not hasattr(estimator, "C"):
        return 1.0
    if not is_searched(estimator.C):
        check(POSITIVE, C=estimator.C)
        estimator.C_ = float(estimator.C)
    require(hasattr(estimator, "C_"), 'partial_fit cannot search for C: give a number or "auto"')
    return estimator.C_ / examples


def _check_options(estimator: BaseEstimator) -> None:
    check(FLAG, fit_intercept=estimator.fit_intercept)
    option = vars(estimator).get
    require(
        not hosts.are_several(estimator.devices), "partial_fit runs on one host: set devices=None"
    )
    require(
        automatic.given_negative_weight(estimator) == 1,
        "partial_fit takes no negative_weight: leave it at its default, or call fit",
    )
    require(not option("probability"), "partial_fit cannot calibrate: set probability=False")
    require(
        option("class_weight") != "balanced",
        'class_weight="balanced" needs all the data: give partial_fit the weights as a dict',
    )
    require(
        is_auto(segments := option("segments", "auto"))
        or segments == option("segments_", segments),
        "partial_fit cannot add or drop segments: set that option back, or call fit",
    )
    require(
        getattr(estimator, "hidden_states", 1) == estimator._hidden,
        "partial_fit cannot add or drop hidden_states: call fit before partial_fit",
    )


def _grown_inputs(estimator: BaseEstimator, X: Any) -> Any:
    """Converts X after adding columns for its new named features. A feature map cannot grow."""
    old, named = feature_names(estimator), getattr(estimator, "vocabulary_", None) is not None
    model, mapped = estimator.predictor_.model, estimator.predictor_.feature_map
    if old and not mapped and (model.rows_vary or set(old) < set(text_names(X) or ())):
        batch = snapshot(estimator)
        batch.min_count = 1
        matrix = model.unpack(batch._inputs(X, reset=True)).matrix
        names = np.array(feature_names(batch) or (), object)
        if named and batch.vocabulary_:
            names = names[np.bincount(matrix.indices, minlength=len(names)) >= estimator.min_count]
            grown = dict.fromkeys([*old, *names])
            estimator.vocabulary_ = {name: column for column, name in enumerate(grown)}
            estimator.n_features_in_ = len(grown)
        elif not named and set(old) < set(names):
            estimator.feature_names_in_, estimator.n_features_in_ = names, len(names)
            vars(estimator).pop("schema_", None)  # the files that it describes lack these columns
        limits.FEATURES.check(estimator.n_features_in_)
    return estimator._inputs(X, reset=False)


def _grown_truth(
    estimator: BaseEstimator, y: Any, inputs: Any, classes: Iterable[Label] | None
) -> Truth:
    """Converts y after adding its new classes or named labels to the model's."""
    first, names = not hasattr(estimator, "predictor_"), getattr(estimator, "label_names_", None)
    more = set(names or ()) < set(text_names(y) or ())
    if not hasattr(estimator, "classes"):  # binary labels, which are the columns of y
        return estimator._truth(y, inputs, reset=first or bool(names and more))
    if names and set(names) <= set(text_names(y) or ()):
        y = selected(y, names)
    batch, scheme = snapshot(estimator), getattr(estimator, "forbidden_", None)
    truth = batch._truth(y, inputs, reset=True)
    known = [each for each in (getattr(estimator, "classes_", None), classes) if each is not None]
    if estimator.classes is None and known:
        batch.classes = estimator._all_classes(batch.classes_, *known)
        truth = batch._truth(y, inputs, reset=True)
    # The other attributes that labels determine stay as the first batch or the fit set them.
    vars(estimator).update(vars(batch) if first else {}, classes=estimator.classes)
    estimator.classes_ = batch.classes_
    if hasattr(batch, "forbidden_") and not first:
        estimator.forbidden_ = batch.forbidden_
        if is_auto(estimator.forbidden):  # a scheme that was chosen holds until a batch breaks it
            kept = schemes_kept(batch.classes_.tolist(), truth)
            estimator.forbidden_ = scheme if scheme in kept else None
    return estimator._truth(y, inputs, reset=False)


def _blank(estimator: BaseEstimator, inputs: Any, truth: Truth) -> Predictor:
    """A predictor with zero weights. It also resolves the options that are "auto"."""
    model, intercept = estimator._model(inputs, truth.states, None), estimator.fit_intercept
    if not hasattr(estimator, "C"):
        return Predictor(model, model.zeros(estimator.n_features_in_ + intercept), intercept)
    scaling = automatic.scaling(estimator, automatic.features(model, inputs), None)
    estimator._keep_chosen(model, scaling)
    problem = build_problem(
        estimator, inputs, truth, None, None, seed=automatic.seed(estimator), scaling=scaling
    )
    if is_auto(estimator.C):
        estimator.C_ = usual_c(problem, likelihood=estimator._likelihood)
    estimator._keep(own_oracle_=is_own(estimator.oracle) or None)
    layout = devices.fetch(problem.layout)
    return layout.predictor(layout.outward(problem.data.zeros))


def _grown(
    before: BaseEstimator, estimator: BaseEstimator, inputs: Any, truth: Truth
) -> tuple[Predictor, Memory]:
    """The predictor and the memory, with zeros for what is new."""
    old: Predictor = before.predictor_
    require(
        not old.kernel, "partial_fit cannot go on from a kernel without a feature_map: call fit"
    )
    model: Any = estimator._model(inputs, truth.states, None)
    if str(automatic.edges(estimator)) in ("tree", "auto"):  # keep the chosen edges
        edges = old.model.edges  # type: ignore[attr-defined]
        if old.model.pairs is not None:
            edges = Renaming.between(before, estimator, model).states[old.model.pairs]
        model = dataclasses.replace(model, edges=edges)
    sizes.check_weights(model, 0, estimator.n_features_in_, None, None)
    renaming = Renaming.between(before, estimator, model)
    require(
        min(renaming.rows.min(), renaming.columns.min(), renaming.edges.min(initial=0)) >= 0,
        "partial_fit would lose weights, since the options no longer describe the fitted model: "
        "set them back, or call fit",
    )
    offsets = old.offsets
    if offsets is not None:
        offsets = np.bincount(
            renaming.states, offsets, len(estimator._output_names()) * estimator._hidden
        )
    if hasattr(before, "scale_"):
        # A new column is scaled as most are.
        width, usual = estimator.n_features_in_, np.median(before.scale_)
        estimator.scale_ = np.full(width, usual)
        estimator.scale_[renaming.features] = before.scale_
        estimator.mean_ = np.bincount(renaming.features, before.mean_, width)
    if hasattr(before, "column_statistics_"):
        rows, rounding, *arrays = before.column_statistics_
        grown = (np.bincount(renaming.features, array, width) for array in arrays)
        estimator.column_statistics_ = rows, rounding, *grown
    intercept = old.intercept if old.feature_map else bool(estimator.fit_intercept)
    fields = {"model": model, "intercept": intercept, "offsets": offsets}
    memory = Memory(*(renaming(each) for each in _memory(before, old.weights)))
    weights = renaming(old.weights)
    if old.model.may_forbid:
        _discourage(old.model, model, renaming.states, weights.edge, memory.weights.edge)
    return dataclasses.replace(old, weights=weights, **fields), memory


def _discourage(old: Any, new: Chain, states: np.ndarray, *tables: np.ndarray) -> None:
    """Gives a transition that is no longer forbidden a very low weight in each of the `tables`.

    Training never lowered that weight, so it would otherwise look likely.
    """
    before = {(states[a], states[b]) for a, b in old.forbidden if min(a, b) >= 0}
    first, second = np.array([*before.difference(new.forbidden)], int).reshape(-1, 2).T
    for table in tables if not new.edge_features else ():
        table[first, second] = table.min() - np.ptp(table)


def _rescaled(
    estimator: BaseEstimator, predictor: Predictor, memory: Memory, inputs: Any
) -> tuple[Predictor, Memory]:
    """Updates the scaling from all batches so far, because the first may have been a single row.

    The weights of the scaled features stay the same. A feature map keeps its first scaling.
    """
    if predictor.feature_map or not (is_auto(estimator.scale) or FLAG.holds(estimator.scale)):
        return predictor, memory
    columns = ColumnStatistics.of(automatic.features(predictor.model, inputs).matrix, None)
    if hasattr(estimator, "column_statistics_"):
        columns = columns.joined(ColumnStatistics(*estimator.column_statistics_))
    old = Scaling(estimator.mean_, estimator.scale_)
    new = Scaling.of_columns(columns, centre=predictor.intercept)
    estimator.column_statistics_ = tuple(columns)
    estimator.mean_, estimator.scale_ = new.mean, new.scale

    def moved(weights: Weights) -> Weights:
        return weights._replace(node=new.outward(old.inward(weights.node)))

    predictor = dataclasses.replace(predictor, weights=moved(predictor.weights))
    return predictor, memory._replace(weights=moved(memory.weights))


def _learner(estimator: BaseEstimator, model: Model, truth: Truth) -> online.Learner:
    if not hasattr(estimator, "C"):
        truth.require_all()
        return online.Learner(model, online.MISTAKE, aggressive=False)
    if estimator._likelihood:
        truth.require_all()
        return online.Learner(model, online.negative_log_likelihood)
    given = estimator.loss_ if is_auto(estimator.loss) else estimator.loss
    loss, oracle = as_loss(given).numbered(*estimator._names()), estimator.oracle
    require(
        (loss.additive and estimator.rescaling == "margin")
        or (truth.allowed is None and estimator._hidden == 1),
        'unknown labels and hidden states need rescaling="margin" and a loss that adds up',
    )
    loss = partial_labels.loss_of_states(loss, len(estimator.classes_), estimator._hidden)
    oracle = hashable(oracle) if callable(oracle) else oracle
    return online.Learner(model, online.Hinge(loss, estimator.rescaling, oracle))


def _learnt(
    estimator: BaseEstimator,
    predictor: Predictor,
    memory: Memory,
    inputs: Any,
    truth: Truth,
    prices: np.ndarray,
    seed: int,
) -> tuple[Memory, Weights]:
    """`online.learn`, on features that are mapped and scaled as in a fit."""
    model = predictor.model
    batch = model.unpack(inputs)
    scaling = Scaling(estimator.mean_, estimator.scale_) if hasattr(estimator, "scale_") else None
    matrix = checked_features(batch, unrounded=bool(scaling))
    matrix = scaling(matrix).astype(default_float()) if scaling else matrix
    if model.may_forbid and truth.allowed is None:
        states = np.concatenate(truth.states) * estimator._hidden
        for example in model.forbidden_among(states, batch.sizes[:, 0]):
            raise ValueError(
                f"the model forbids the true labelling of example {example}: correct its classes, "
                "or drop the option forbidden"
            )
    matrix = predictor.feature_map(matrix) if predictor.feature_map else matrix
    matrix = with_ones(matrix) if predictor.intercept else matrix
    allowed = truth.masks(
        len(estimator._names()[1] if hasattr(estimator, "C") else estimator.classes_)
    )

    # Under a feature map the weights are for the scaled rows already.
    linear = None if predictor.feature_map else scaling

    def inward(weights: Weights) -> Weights:
        node = linear.inward(weights.node) if linear else weights.node
        return weights._replace(node=node.astype(default_float()))

    def outward(weights: Weights) -> Weights:
        return weights._replace(node=linear.outward(weights.node)) if linear else weights

    memory, mean = online.learn(
        _learner(estimator, model, truth),
        memory._replace(weights=inward(memory.weights)),
        dataclasses.replace(batch, matrix=matrix),
        allowed.repeat(estimator._hidden, axis=1),
        prices,
        seed,
    )
    return memory._replace(weights=outward(memory.weights)), outward(mean)
