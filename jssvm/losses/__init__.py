"""Δ, and the structured hinge as a differentiable loss."""

from jssvm.losses.hamming import Hamming

__all__ = ["Hamming"]
