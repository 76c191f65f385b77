"""Built-in models, for use with `jssvm.Problem`.

A model is a pure function `model(weights, x)` that returns an MRF whose scores are linear in the
weights. `model.zeros(d)` returns zero weights for inputs with d features.
"""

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
    "MultiOutput",
    "Segments",
    "Weights",
    "chow_liu",
    "grid_edges",
    "joint_feature",
]
