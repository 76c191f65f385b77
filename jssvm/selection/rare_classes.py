"""scikit-learn's measures of scores and probabilities, on a fold that lacks some class.

Such a measure takes the classes from the true labels, so it refuses the scores of an absent class.
"""

import copy
import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import sklearn  # its modules load on first use, so a plain fit starts sooner

_CHANCE = 0.5  # the AUC of a fold with one class: the same for every model, so it decides nothing
_HUGE = 1e30  # stands in for the infinite margin of a forbidden class, which the measures refuse


def is_of_scikit_learn(metric: object) -> bool:
    """Whether it is one of scikit-learn's own measures."""
    return getattr(metric, "__module__", "").startswith("sklearn.")


def for_any_fold(scorer: Any, classes: np.ndarray) -> Callable[..., float]:
    """The scorer, or a copy that knows all the model's `classes` if it would need to."""
    metric: Any = getattr(scorer, "_score_func", None)
    if not is_of_scikit_learn(metric) or scorer._response_method == "predict":
        return scorer
    scorer = copy.copy(scorer)
    scorer._score_func = functools.wraps(metric)(functools.partial(_measured, metric, classes))
    return scorer


def _measured(
    metric: Callable[..., float],
    classes: np.ndarray,
    y: np.ndarray,
    scores: np.ndarray,
    **options: Any,
) -> float:
    """`metric(y, scores)`. An AUC leaves out the labels or classes that have no ROC curve."""
    is_auc, scores = metric is sklearn.metrics.roc_auc_score, np.clip(scores, -_HUGE, _HUGE)
    if y.ndim == 1 and len(np.unique(y)) < len(classes):
        one_against_rest = is_auc and options.get("multi_class") == "ovr"
        if "labels" in inspect.signature(metric).parameters and not one_against_rest:
            options = {"labels": classes} | options
        elif scores.ndim == 2:
            y = 1 * (y[:, None] == classes)
    if is_auc and y.ndim == 2 and options.get("average", "macro") in ("macro", "weighted"):
        varies = y.any(axis=0) & ~y.all(axis=0)
        y, scores = y[:, varies], scores[:, varies]
    if is_auc and len(np.unique(y)) < 2:
        return _CHANCE
    return metric(y, scores, **options)
