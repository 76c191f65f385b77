"""Which examples, or which nodes of a single example, each fold holds out."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn, Protocol

import numpy as np
import scipy.sparse
import scipy.sparse.csgraph
import sklearn  # its modules load on first use, so a plain fit starts sooner
from numpy.typing import ArrayLike

from jssvm.models.base import Model
from jssvm.problems.margin import MarginProblem
from jssvm.runtime import devices
from jssvm.runtime.options import COUNT, Rule, at_least, check, number
from jssvm.runtime.ragged import Ragged

Split = tuple[np.ndarray, np.ndarray]  # the numbers of those trained on, and of those held out


class Splitter(Protocol):
    """One of scikit-learn's, such as `KFold`, or anything with their methods."""

    def split(self, X: Any, y: Any, groups: Any) -> Iterable[Split]: ...

    def get_n_splits(self) -> int: ...


FoldsLike = int | Splitter | Iterable[tuple[ArrayLike, ArrayLike]]  # what `CV` allows

_SPLITTER = Rule("a scikit-learn splitter", lambda cv: hasattr(cv, "get_n_splits"))
_SPLITS = Rule(
    "a list of (train, test) numbers",
    lambda cv: isinstance(cv, Iterable) and not isinstance(cv, str | dict),
)
CV = Rule("a number of folds", at_least(2).holds) | _SPLITTER | _SPLITS
_RUNS_A_FOLD = 4  # runs of neighbouring nodes: fewer would miss classes, and more cut more edges


@dataclasses.dataclass(frozen=True, eq=False)
class Fold:
    """One fold: the problem to train on, and the examples that are held out."""

    training: MarginProblem
    left_out: MarginProblem | None  # weighs only the held-out examples; None if nodes are held out
    examples: np.ndarray  # [h]: the numbers of those held out
    # These are set only if the fold is judged by its predictions.
    inputs: Any = None  # the held-out inputs, in the model's form
    truth: Any = None  # their labels; in a network, −1 at a node that does not count
    weights: Any = None  # [h]: the user's sample weights

    def of(self, problem: MarginProblem) -> "Fold":
        """The same fold of another problem over the same examples."""
        assert self.left_out
        training = problem.replace(sample_weight=self.training.sample_weight)
        left_out = problem.replace(sample_weight=self.left_out.sample_weight)
        return dataclasses.replace(self, training=training, left_out=left_out)


def weighted_folds(problem: MarginProblem, parts: list[Split]) -> Iterator[Fold]:
    """Each fold is the whole problem with some sample weights 0, so it compiles nothing new."""
    weight = problem.sample_weight
    for train, held in parts[: devices.over_hosts(problem.mesh, len(parts)).min()]:
        shares = (np.bincount(part, minlength=len(weight)) * weight for part in (train, held))
        training, left_out = (problem.replace(sample_weight=share) for share in shares)
        yield Fold(training, left_out, held)


def splits(
    cv: Any, counted: np.ndarray, order: np.ndarray, y: Any = None, groups: ArrayLike | None = None
) -> list[Split]:
    """The folds of n examples or nodes. There are none if fewer than two are counted.

    Args:
      cv: a number of folds, a splitter, or the splits themselves.
      counted: [n] bools; the others are never held out.
      order: [n], the order in which examples are dealt to folds. Equal values share a fold.
      y, groups: for a splitter.
    """
    check(CV, cv=cv)
    count = len(counted)
    if groups is not None and np.shape(groups) != (count,):
        raise ValueError(f"groups must have shape ({count},), not {np.shape(groups)}")
    if not COUNT.holds(cv):
        found = sklearn.model_selection.check_cv(cv).split(np.zeros((count, 1)), y, groups)
        return [_checked(split, counted) for split in found] or _refuse("gives no folds")
    if groups is None:
        turns = np.unique(order[counted], return_inverse=True)[1]
        folds, fold_of = min(cv, turns.max() + 1), np.full(count, -1)
        fold_of[counted] = turns % folds
        held = [fold_of == fold for fold in range(folds if folds > 1 else 0)]
        return [(np.flatnonzero(~each), np.flatnonzero(each)) for each in held]
    own = np.flatnonzero(counted)
    groups = np.asarray(groups)[own]
    if (distinct := len(np.unique(groups))) < 2:
        raise ValueError("groups has only one group, so none can be held out")
    splitter = sklearn.model_selection.GroupKFold(min(cv, distinct))
    return [(own[a], own[b]) for a, b in splitter.split(own, None, groups)]


def check_count(folds: int, examples: int) -> None:
    """Refuses more folds than there are examples to hold out."""
    wanted = f"from 2 to the {examples} examples"
    check(number(wanted, lambda count: 2 <= count <= examples, whole=True), folds=folds)


def _checked(split: Iterable[Iterable[int]], counted: np.ndarray) -> Split:
    try:
        train, held = (np.arange(len(counted))[list(part)] for part in split)
    except (IndexError, TypeError, ValueError) as error:
        _refuse(f"must give (train, test) numbers below {len(counted)}: {error}")
    if not (counted[train].any() and counted[held].any()):
        _refuse("has a fold with nothing to train on, or nothing to hold out")
    return train, held[counted[held]]


def _refuse(fault: str) -> NoReturn:
    raise ValueError(f"cv {fault}")


def classes_present(labels: np.ndarray, nodes: np.ndarray, *, binary: bool) -> np.ndarray:
    """[n, K]: which classes each example has, or which `binary` labels are on.

    `labels` holds all examples' states in turn, with −1 if unknown, and `nodes` [n] counts them.
    """
    if binary:
        return labels.reshape(len(nodes), -1) == 1
    present = np.zeros((len(nodes), labels.max() + 2), bool)
    present[np.arange(len(nodes)).repeat(nodes), labels] = True
    return present[:, :-1]  # an unknown class went to the last column


def stratified_order(present: np.ndarray, seed: int) -> np.ndarray:
    """[n]: a random order by each example's rarest class, so that every fold gets its share.

    `present` is from `classes_present`.
    """
    rank = np.argsort(np.argsort(-present.sum(axis=0), kind="stable")).astype(np.int16)
    rarest = (present * (rank + 1)).max(axis=1, initial=0)
    return np.argsort(np.lexsort((np.random.default_rng(seed).random(len(rarest)), rarest)))


def neighbourhoods(edges: np.ndarray, labelled: np.ndarray, folds: int) -> np.ndarray:
    """[V]: each node's run in a breadth-first order. The runs share the `labelled` nodes evenly."""
    count = len(labelled)
    graph = scipy.sparse.csr_array((np.ones(len(edges)), tuple(edges.T)), shape=(count, count))
    order = scipy.sparse.csgraph.reverse_cuthill_mckee(graph)
    runs = np.empty(count, int)
    runs[order] = (np.cumsum(labelled[order]) - 1) * folds * _RUNS_A_FOLD // labelled.sum()
    return runs


def some_examples(inputs: Any, chosen: np.ndarray) -> Any:
    """Those examples of a data set, or their labels."""
    if isinstance(inputs, Ragged):
        lengths = inputs.lengths[chosen]
        shifts = np.cumsum(inputs.lengths)[chosen] - np.cumsum(lengths)
        return Ragged(inputs.stacked[np.arange(lengths.sum()) + shifts.repeat(lengths)], lengths)
    return inputs[chosen] if hasattr(inputs, "shape") else [inputs[i] for i in chosen]


def some_nodes(model: Model, x: Any, states: np.ndarray, kept: np.ndarray) -> tuple[Any, Any]:
    """One chain or graph with only the nodes `kept`, and the numbers of those that remain."""
    edges, edge_features = model.graph(x)
    features, kept = x[0] if isinstance(x, tuple) else x, np.unique(kept)
    if model.is_chain:
        kept = _joinable(model, states, kept)
        part = features[kept]
        return part if edge_features is None else (part, edge_features[kept[1:] - 1]), kept
    place = np.full(len(states), -1)
    place[kept] = np.arange(len(kept))
    inside = (place[edges] >= 0).all(axis=1)
    rest = () if edge_features is None else (edge_features[inside],)
    return (features[kept], place[edges[inside]], *rest), kept


def _joinable(model: Model, states: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """`kept` without the nodes that would make a forbidden transition where runs meet or end."""
    forbidden, joined = set(getattr(model, "forbidden", ())), [-1]
    for node in kept.tolist():
        if (states[joined[-1]] if len(joined) > 1 else -1, states[node]) not in forbidden:
            joined.append(node)
    while len(joined) > 1 and (states[joined[-1]], -1) in forbidden:
        joined.pop()
    return np.array(joined[1:], int)
