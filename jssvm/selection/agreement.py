"""One reward for the two ends of an edge agreeing, chosen on held-out labels.

Few labelled nodes are usually separable by their features, so the training objective has no use for
the edges. Labels that the node weights have not seen do show what the edges are worth.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import xlogy

from jssvm.models import Graph, Weights
from jssvm.prediction import Predictor
from jssvm.selection.folds import Fold
from jssvm.selection.held_out import Decoding, FoldPredictions, HeldOutPredictions
from jssvm.selection.scoring import Scorer

# The rewards of a typical node's edges together, in standard deviations of the node scores. Less
# than the first changes few labels, and at the last the neighbours outvote almost any features.
_STRENGTHS = (1.0, 3.0, 9.0, 27.0)
_LEAST_SPREAD = 1e-3  # of the largest score, so that a reward is never lost in rounding
_STANDARD_ERRORS = 2.0  # that a reward must gain, since the best of many often gains one by chance
_SCALINGS = 50  # rounds of iterative proportional fitting, which needs few on so small a table


class Candidate(NamedTuple):
    reward: float
    centred: bool = False  # whether each class's scores are moved to a mean of 0 over all nodes

    def edge_weights(self, model: Graph) -> np.ndarray:
        return self.reward * (np.ones(1) if model.attractive else np.eye(model.states))

    def offsets(self, scores: np.ndarray) -> np.ndarray:
        """[K], for the `scores` [nodes, K] of all nodes.

        Few labels favour some class by chance, and strong edges spread it over the whole graph.
        """
        return -scores.mean(axis=0) * self.centred


class NodeFold(NamedTuple):
    scores: np.ndarray  # [nodes, K], from weights that have not seen the `held` nodes
    seen: np.ndarray  # the numbers of the nodes whose labels stay fixed
    held: np.ndarray  # and of those that are judged


def one_reward_explains(pairs: np.ndarray) -> bool:
    """Whether agreeing accounts for at least half of the dependence between neighbours' classes.

    `pairs` [K, K] counts edges by the classes of their ends. Dependence is the log-likelihood that
    is gained over independent ends, less BIC's penalty for a whole table.
    """
    if not (total := pairs.sum()):
        return True
    independent = np.outer(pairs.sum(axis=1), pairs.sum(axis=0)) / total
    potts, (first, second) = independent, np.indices(pairs.shape)
    for groups in [first, second, 1 * (first == second)] * _SCALINGS:
        wanted, found = (np.bincount(groups.ravel(), table.ravel()) for table in (pairs, potts))
        potts = potts * np.divide(wanted, found, out=np.zeros(len(found)), where=found > 0)[groups]
    none, one, whole = (xlogy(pairs, table).sum() for table in (independent, potts, pairs))
    return whole - one - (len(pairs) - 1) ** 2 * np.log(total + 1) / 2 <= max(one - none, 0)


@dataclasses.dataclass(eq=False, kw_only=True)
class RewardSearch:
    """Chooses the reward by decoding each fold with its training labels fixed.

    The nodes of all graphs are numbered consecutively.
    """

    model: Graph
    edges: Sequence[np.ndarray]  # [E, 2] for each graph
    sizes: Sequence[int]  # each graph's nodes
    states: np.ndarray  # [nodes]: the class, or −1
    allowed: np.ndarray  # [nodes, K]
    weights: np.ndarray  # [nodes]: what an error costs
    sample_weight: np.ndarray  # [graphs], for a scorer
    folds: Sequence[NodeFold]
    decoding: Decoding
    scorer: Scorer | None

    def best(self, scores: np.ndarray, reward: float | None) -> Candidate:
        """The best on the held-out nodes; with a `reward`, only the centring is left to choose.

        `scores` [nodes, K] are those of the node weights that are trained on all labels.
        """
        if not self.folds or reward == 0:
            return Candidate(reward or 0.0)
        costs = functools.cache(self._costs)
        rewards = self._rewards(scores) if reward is None else [reward]
        rivals = [Candidate(each, centred) for each in rewards for centred in (False, True)]
        if reward is None:
            alone = costs(Candidate(0.0))
            gaining = [each for each in rivals if _gains_beyond_chance(alone - costs(each))]
            rivals = gaining or [Candidate(0.0)]
        if self.scorer is None:
            return min(rivals, key=lambda each: costs(each).sum())
        return min(rivals, key=self._scorer_loss)

    def held_out(self, candidate: Candidate) -> HeldOutPredictions:
        """The folds' predictions under the candidate."""
        return HeldOutPredictions([self._predictions(fold, candidate) for fold in self.folds])

    @functools.cached_property
    def _degrees(self) -> np.ndarray:
        pairs = zip(self.edges, self.sizes, strict=True)
        return np.concatenate([np.bincount(ends.ravel(), minlength=size) for ends, size in pairs])

    def _rewards(self, scores: np.ndarray) -> list[float]:
        """The rewards to try, weakest first so that the weakest wins a tie."""
        if not self._degrees.any():
            return []
        centred = scores - scores.mean(axis=0)
        spread = np.std(centred - centred.mean(axis=1, keepdims=True))
        spread = max(spread, _LEAST_SPREAD * np.abs(scores).max()) or 1.0
        unit = spread / self._degrees[self._degrees > 0].mean()
        # A negative reward suits edges that join unlike classes.
        signs = (1,) if self.model.attractive else (1, -1)
        return [float(f"{sign * each * unit:.2g}") for each in _STRENGTHS for sign in signs]

    def _predictions(self, fold: NodeFold, candidate: Candidate) -> FoldPredictions:
        scores, seen = fold.scores + candidate.offsets(fold.scores), fold.seen
        # A seen label is fixed by more than its node's scores and edges together can make up.
        barrier = 2 * (np.ptp(scores) + abs(candidate.reward) * self._degrees[seen, None])
        scores[seen] -= barrier * ~self.allowed[seen]
        truth = np.full_like(self.states, -1)
        truth[fold.held] = self.states[fold.held]
        by_graph, truths = (np.split(rows, np.cumsum(self.sizes)[:-1]) for rows in (scores, truth))
        graphs = np.flatnonzero([own.max() >= 0 for own in truths])
        inputs = [(by_graph[i], self.edges[i]) for i in graphs.tolist()]
        nothing: Any = None  # the fold is trained already
        part = Fold(
            nothing, None, graphs, inputs, [truths[i] for i in graphs], self.sample_weight[graphs]
        )
        # With identity weights, the scores can be passed as the features.
        weights = Weights(np.eye(self.model.states), candidate.edge_weights(self.model))
        return FoldPredictions(self.decoding, part, Predictor(self.model, weights))

    def _costs(self, candidate: Candidate) -> np.ndarray:
        """What each held-out node's answer costs."""
        costs = []
        for fold, found in zip(self.folds, self.held_out(candidate).folds, strict=True):
            wrong = (found.states(0.0) != found.truth)[found.truth >= 0]
            costs.append(wrong * self.weights[fold.held])
        return np.concatenate(costs)

    def _scorer_loss(self, candidate: Candidate) -> float:
        assert self.scorer
        held_out = self.held_out(candidate)
        return sum(self.scorer.of_network(fold, held_out) for fold in held_out.folds)


def _gains_beyond_chance(gains: np.ndarray) -> bool:
    """McNemar's test, of what each held-out node gains."""
    return gains.sum() > _STANDARD_ERRORS * np.linalg.norm(gains)
