"""The solver that "auto" stands for."""

import dataclasses

from jssvm.features.spectrum import MAX_EXACT_WIDTH

# So few examples, each with so many constraints at the optimum, overflow any working set.
_FEW_EXAMPLES, _MANY_CONSTRAINTS = 32, 100
# The 1-slack QP needs about a plane for each weight, so up to here it is solved in no time.
_FEW_WEIGHTS = 200
# Its passes hardly grow with an example's parts or with the price of an error, as the others' do.
_MANY_PARTS, _HIGH_PRICE = 1000, 1000


@dataclasses.dataclass(frozen=True, kw_only=True)
class Traits:
    """The sizes and properties of a problem that are static. The choice of a solver goes by
    them."""

    examples: int  # with padding
    weights: int
    parts: int  # the most that an example's nodes have
    features: int  # the width of the matrix that a preconditioner would factor
    kernel: bool = False
    recomputed: bool = False  # whether the kernel's Gram matrix is too large to store
    binary: bool = False  # whether the outputs are binary labels
    forest: bool = False  # whether no example has a cycle
    relaxed: bool = False  # whether training is over the local polytope of a loopy graph
    polytope: bool = False  # whether the oracle's maximum is that over the local polytope
    linear: bool = True  # whether a violation is linear in the marginals
    forbids: bool | None = False  # whether a score can be −∞; None if the scores are traced
    traceable: bool = True  # whether JAX can trace the oracle, which is then cheap beside a QP
    users_argmax: bool = False  # whether the oracle is a structure's own, which may be slow
    completed: bool = False  # whether the true outputs are completions of what is known
    # With many labels, about how many pairs are on in a device's rows, and how many in any row.
    true_pairs: tuple[int, int] | None = None

    @property
    def support(self) -> float:
        """About how many constraints of an example can have weight at the optimum.

        Over all examples there are at most as many as weights, and few more than its parts.
        """
        return min(self.weights / self.examples, self.parts)


def fastest_solver(traits: Traits, price: float) -> str:
    """The name of the solver to use. `price` is C / n, if one wrong node has a loss of 1."""
    if not traits.traceable:
        return "one_slack" if traits.weights <= _FEW_WEIGHTS else "frank_wolfe"
    if traits.recomputed:
        return "frank_wolfe"
    # ADMM is the one oracle too slow, and too inexact at a large C, to be asked in every pass.
    admm = traits.relaxed and not traits.binary
    large = traits.parts >= _MANY_PARTS or price >= _HIGH_PRICE
    if traits.weights <= _FEW_WEIGHTS and (large or traits.users_argmax) and not admm:
        return "one_slack"
    crowded = traits.examples <= _FEW_EXAMPLES and traits.support > _MANY_CONSTRAINTS
    if traits.polytope and traits.forbids is False and (traits.binary or traits.relaxed or crowded):
        return "m3n"
    narrow = traits.binary or traits.features <= MAX_EXACT_WIDTH
    return "cutting_plane" if narrow else "frank_wolfe"
