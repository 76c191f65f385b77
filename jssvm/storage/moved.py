"""Pickles name a class or function by its module, so the modules of past releases must import."""

import functools
import importlib
import sys
import types
from typing import Any

# Maps each module that is gone to the module that now has its public names, and to those names.
# A module that still exists keeps a moved name by importing it.
MOVED = {
    "jssvm.datasets.conll_format": ("jssvm.datasets", "window_features"),
    "jssvm.datasets.uai_format": ("jssvm.datasets", "read_uai"),
    "jssvm.estimators.baselines": (
        "jssvm.estimators",
        "ChainCRF",
        "ChainPerceptron",
        "MulticlassSVM",
    ),
    "jssvm.estimators.forms": ("jssvm.prediction.per_example", "PerExample"),
    "jssvm.estimators.saving": ("jssvm", "load", "save"),
    "jssvm.hinge": ("jssvm", "hinge_loss"),
    "jssvm.mrf": ("jssvm", "Marginals", "binary_mrf", "chain_mrf", "pairwise_mrf", "to_binary"),
    "jssvm.problem": ("jssvm", "Problem"),
    "jssvm.solvers.driver": ("jssvm", "ConvergenceWarning", "solve"),
    "jssvm.solvers.solution": ("jssvm", "Solution", "predict"),
    "jssvm.training.selection": ("jssvm.selection", "CrossValidation", "cross_validate"),
}


def _find(module: str, name: str) -> Any:
    home, *names = MOVED[module]
    if name not in names:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return getattr(importlib.import_module(home), name)


def register() -> None:
    """Makes each old module importable. A name's home is imported only when it is asked for."""
    for module in MOVED:
        sys.modules[module] = types.ModuleType(module)
        vars(sys.modules[module])["__getattr__"] = functools.partial(_find, module)
