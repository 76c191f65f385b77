"""What a file may hold: the types of format version 1, and the keys of each.

The format is this table, whatever fields the classes have. It only grows: a new argument becomes an
`optional` key, and a class that moves gets a new `home`. Any other change needs a new version.
"""

import dataclasses
import inspect
import pkgutil
from typing import Any

import numpy as np


@dataclasses.dataclass(frozen=True)
class Record:
    """An object in a file.

    Attributes:
      home: the class that takes the keys as arguments and has them as attributes.
      keys: those that every file has, separated by spaces.
      optional: those that files of earlier releases lack, which then take the class's default.
      unsaved: arguments that belong to a machine or are code.
    """

    home: str
    keys: str
    optional: str = ""
    unsaved: str = ""

    @property
    def kind(self) -> Any:
        """The class, imported on first use."""
        return pkgutil.resolve_name(f"jssvm.{self.home}")

    def parts(self, value: Any) -> dict[str, Any]:
        """What to write for `value`. An argument that has no key must not be lost in silence."""
        keys = f"{self.keys} {self.optional}".split()
        arguments = inspect.signature(self.kind).parameters
        for name in sorted(arguments.keys() - {*keys, *self.unsaved.split()}):
            raise ValueError(f"the file format has no key for {name} of {self.home}")
        return {key: getattr(value, key) for key in keys if key in arguments}

    def build(self, parts: dict[str, Any], **unsaved: Any) -> Any:
        """The inverse of `parts`."""
        for key in set(self.keys.split()) - parts.keys():
            raise KeyError(key)
        for key in parts.keys() - {*self.keys.split(), *self.optional.split()}:
            raise ValueError(f"unknown key {key!r}")
        return self.kind(**parts, **unsaved)


VALUES = {
    "Hamming": Record("losses.hamming:Hamming", "count cost false_positive false_negative"),
    "CostMatrix": Record("losses.cost_matrix:CostMatrix", "matrix count"),
    "Kernel": Record("features:Kernel", "function degree gamma coef0"),
    "Fourier": Record("features:Fourier", "components seed"),
    "Nystroem": Record("features:Nystroem", "components seed"),
    "MultiLabel": Record("models:MultiLabel", "labels edges"),
    "MultiOutput": Record("models:MultiOutput", "classes edges"),
    "Chain": Record("models:Chain", "states edge_features symmetric forbidden"),
    "Segments": Record("models:Segments", "states edge_features symmetric forbidden joins longest"),
    "Graph": Record("models:Graph", "states edge_features symmetric", optional="attractive"),
    "Multiclass": Record("models.multiclass:Multiclass", "states"),
    "Weights": Record("models:Weights", "node edge"),
    "CuttingPlane": Record("solvers:CuttingPlane", "batch_size epsilon set_size iterations"),
    "OneSlack": Record("solvers:OneSlack", "planes set_size cached_planes"),
    "M3N": Record("solvers:M3N", "iterations"),
    "FrankWolfe": Record("solvers:FrankWolfe", "batch_size set_size rounds"),
    "Subgradient": Record("solvers:Subgradient", "optimizer batch_size epochs"),
    "Predictor": Record(
        "prediction:Predictor",
        "model weights intercept kernel support feature_map",
        "offsets scaling",
    ),
    "Scaling": Record("features:Scaling", "mean scale"),
    "FeatureMap": Record("features.maps:FeatureMap", "kernel mixing phase landmarks"),
    "CrossValidation": Record("selection:CrossValidation", "Cs losses gaps", "interpolated"),
}

_FIT = "C cv tol max_iter warm_start random_state verbose"
_FEATURES = "kernel degree gamma coef0 feature_map fit_intercept"
_SVM = f"{_FIT} {_FEATURES} solver oracle decoder loss"
_LATER = "scoring class_weight probability rescaling max_time scale"  # where there are such
_CHAIN = "classes symmetric forbidden"


def _estimator(name: str, options: str, optional: str = "") -> Record:
    return Record(f"estimators:{name}", options, f"{optional} {_LATER}", unsaved="devices model")


ESTIMATORS = {
    "MultiLabelSSVM": _estimator("MultiLabelSSVM", f"{_SVM} edges", optional="negative_weight"),
    "ChainSSVM": _estimator(
        "ChainSSVM", f"{_SVM} {_CHAIN}", optional="min_count hidden_states segments"
    ),
    "MultiOutputSSVM": _estimator("MultiOutputSSVM", f"{_SVM} edges classes"),
    "GraphSSVM": _estimator(
        "GraphSSVM",
        f"{_SVM} classes symmetric",
        optional="attractive min_count hidden_states agreement",
    ),
    "MulticlassSVM": _estimator("MulticlassSVM", f"{_FIT} {_FEATURES} solver loss classes"),
    "ChainCRF": _estimator(
        "ChainCRF", f"{_FIT} {_FEATURES} {_CHAIN} decoder", optional="min_count segments"
    ),
    "ChainPerceptron": _estimator(
        "ChainPerceptron",
        f"{_CHAIN} decoder epochs batch_size fit_intercept random_state",
        optional="min_count",
    ),
    "StructuredSVM": _estimator("StructuredSVM", f"{_FIT} solver exact nonnegative n_jobs"),
}


# The options that the files of some earlier release lack.
LATER_OPTIONS = {key for record in ESTIMATORS.values() for key in record.optional.split()}
# What releases up to 0.2.0 did by default, for the options that are now chosen automatically.
EARLIER_DEFAULTS: dict[str, Any] = {
    "edges": "full",
    "loss": "hamming",
    "forbidden": None,
    "scale": False,
    "segments": False,
    "agreement": None,
    "negative_weight": 1,
}


def is_default(estimator: object, option: str) -> bool:
    """Whether the estimator has that option, at its default."""
    parameter = inspect.signature(type(estimator)).parameters.get(option)
    if parameter is None:
        return False
    value = getattr(estimator, option)
    return (value is None or np.isscalar(value)) and bool(value == parameter.default)
