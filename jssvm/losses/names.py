"""Losses by name."""

from collections.abc import Callable

from jax.typing import ArrayLike

from jssvm.losses.cost_matrix import CostMatrix
from jssvm.losses.counts import CountLoss, f1, jaccard, subset
from jssvm.losses.hamming import Hamming
from jssvm.runtime.options import Rule, check, instance, one_of

Loss = Hamming | CostMatrix | CountLoss
LossLike = str | Loss | Callable[..., ArrayLike]  # also a name, or a function of the counts

_NAMED: dict[str, Loss] = {
    "hamming": Hamming(),
    "hamming_count": Hamming(count=True),
    **{function.__name__: CountLoss(function) for function in (f1, jaccard, subset)},
}
_OF_COUNTS = Rule(
    "a function of the counts of errors", lambda loss: callable(loss) and not isinstance(loss, type)
)
RESCALING = one_of("margin", "slack")


def as_loss(loss: LossLike) -> Loss:
    """The loss that a name or a function stands for."""
    check(one_of(*_NAMED) | instance(Loss, "a Hamming, a CostMatrix") | _OF_COUNTS, loss=loss)
    return _NAMED[loss] if isinstance(loss, str) else CountLoss(loss) if callable(loss) else loss
