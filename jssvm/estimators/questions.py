"""Questions for `Predictor.run` beyond the best labelling."""

import dataclasses

import jax.numpy as jnp
from jax import Array

from jssvm import inference
from jssvm.prediction import restricted
from jssvm.structures import MRF, BinaryMRF, ForestMRF


def _as_forest(mrf: BinaryMRF) -> ForestMRF:
    """A binary MRF does not show that it is a forest, and would get LBP's estimates."""
    return mrf.as_pairwise(sparse=True).as_forest()


def marginals(mrf: MRF, forest: bool, labels: None) -> dict[str, Array]:
    """[V, K] probabilities, or [L] of each label being on."""
    if not isinstance(mrf, BinaryMRF):
        answer = inference.marginals(mrf).node
        return {"answer": answer, "possible": answer.max() > 0}
    if forest and not inference.enumerable(mrf):
        return {"answer": inference.marginals(_as_forest(mrf)).node[:, 1]}
    return {"answer": inference.marginals(mrf).node}


def max_marginals(mrf: MRF, forest: bool, labels: None) -> dict[str, Array]:
    """[V, K] best scores, or [L] with each label on minus off."""
    if not isinstance(mrf, BinaryMRF):
        answer = inference.max_marginals(mrf)
        return {"answer": answer, "possible": answer.max() > -jnp.inf}
    if forest and not inference.enumerable(mrf):
        off, on = inference.max_marginals(_as_forest(mrf)).T
        return {"answer": on - off}
    return {"answer": inference.max_marginals(mrf)}


@dataclasses.dataclass(frozen=True)
class TopK:
    """The k best labellings [V, k] and their scores. Any labelling serves to mark the padding."""

    k: int

    def __call__(self, mrf: MRF, forest: bool, labels: Array | None) -> dict[str, Array]:
        if labels is not None:
            # Left free, padding would repeat each labelling once for each of its states.
            mrf = restricted(mrf, (labels[:, None] >= 0) | (jnp.arange(mrf.node.shape[1]) == 0))
        try:
            found, scores = inference.top_k(mrf, self.k)
        except ValueError:
            raise ValueError(
                "predict_top_k takes chains, and other examples with at most 2^26 labellings "
                f"(26 binary labels); these have {len(mrf.node)} nodes with padding: use predict"
            ) from None
        return {"labels": found.T, "scores": scores}
