"""The losses Δ, and the structured hinge as a differentiable function."""

from jssvm.losses.cost_matrix import CostMatrix
from jssvm.losses.hamming import Hamming

__all__ = ["CostMatrix", "Hamming"]
