"""The chain CRF, which the papers compare with."""

import dataclasses

from jssvm.estimators.chain import ChainSSVM
from jssvm.estimators.max_margin import not_offered
from jssvm.inference.oracle import OracleLike
from jssvm.losses.names import LossLike
from jssvm.solvers.base import Solver
from jssvm.solvers.baselines import Likelihood


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class ChainCRF(ChainSSVM):
    """A linear-chain conditional random field: the model of `ChainSSVM`, trained for likelihood.

    It minimises ½‖w‖² + C · meanᵢ −log p(yᵢ | xᵢ) by L-BFGS, where p(y | x) ∝ exp score(y).
    `primal_` and `dual_` bound that minimum, `slack_` holds each −log p(yᵢ | xᵢ), and
    `predict_marginals` gives the model's probabilities.

    It takes the data and options of `ChainSSVM`, except `solver`, `oracle`, `loss`, `rescaling` and
    `hidden_states`. Every label must be known, a kernel needs a `feature_map`, and `max_iter`
    counts steps of 10 iterations.
    """

    solver: str | Solver = not_offered(Likelihood())
    oracle: OracleLike = not_offered("auto")
    loss: LossLike = not_offered("hamming")
    rescaling: str = not_offered("margin")
    hidden_states: int = not_offered(1)

    _likelihood = True
