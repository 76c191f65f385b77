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
class Facts:
    """What the choice of a solver, and of its sizes, goes by."""

    examples: int
    weights: int
    parts: int  # the most that an example's nodes have
    C: float
    features: int  # the width of the matrix that a preconditioner would factor
    price: float = 1.0  # C / n, if the loss of one wrong node is scaled to 1
    kernel: bool = False
    recomputed: bool = False  # whether the kernel's Gram matrix is too large to store
    binary: bool = False  # whether the outputs are binary labels with a score for each pair
    relaxed: bool = False  # whether training is over the local polytope of a loopy graph
    polytope: bool = False  # whether the oracle's maximum is that over the local polytope
    linear: bool = True  # whether a violation is linear in the marginals
    forbids: bool = False  # whether a score can be −∞
    signs: bool = False  # whether some weights must not be negative
    compiled: bool = True  # whether the oracle is compiled, and so cheap beside a QP

    @property
    def support(self) -> float:
        """About how many constraints of an example can have weight at the optimum.

        Over all examples there are at most as many as weights, and few more than its parts.
        """
        return min(self.weights / self.examples, self.parts)


def fastest_solver(facts: Facts) -> str:
    """The name of the solver to use."""
    if not facts.compiled:
        return "one_slack" if facts.weights <= _FEW_WEIGHTS else "frank_wolfe"
    if facts.recomputed:
        return "frank_wolfe"
    # ADMM is the one oracle too slow, and too inexact at a large C, to be asked in every pass.
    admm = facts.relaxed and not facts.binary
    large = facts.parts >= _MANY_PARTS or facts.price >= _HIGH_PRICE
    if facts.weights <= _FEW_WEIGHTS and large and not admm:
        return "one_slack"
    crowded = facts.examples <= _FEW_EXAMPLES and facts.support > _MANY_CONSTRAINTS
    if facts.polytope and not facts.forbids and (facts.binary or facts.relaxed or crowded):
        return "m3n"
    return "cutting_plane" if facts.binary or facts.features <= MAX_EXACT_WIDTH else "frank_wolfe"
