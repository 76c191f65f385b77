"""Models: pure functions from weights and an input to an MRF, linear in the weights."""

from jssvm.models.base import Weights, joint_feature
from jssvm.models.chain import Chain
from jssvm.models.graph import Graph, grid_edges
from jssvm.models.multilabel import MultiLabel, chow_liu
from jssvm.models.multioutput import MultiOutput
from jssvm.models.segments import Segments

__all__ = [
    "Chain",
    "Graph",
    "MultiLabel",
    "Segments",
    "MultiOutput",
    "Weights",
    "chow_liu",
    "grid_edges",
    "joint_feature",
]
