"""The files that commands read."""

import contextlib
import dataclasses
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

import jssvm
from jssvm import datasets
from jssvm.cli import flags
from jssvm.datasets import Dataset
from jssvm.datasets.dataset import Schema
from jssvm.datasets.tokens import schema_of_features
from jssvm.estimators import MultiLabelSSVM, MultiOutputSSVM
from jssvm.estimators.chain import ChainClassifier
from jssvm.labels.unknown_marks import without_marks


def read(path: str, options: dict[str, Any], schema: Schema | None = None) -> Dataset:
    """Reads a file as the flags say. A schema replaces the flags that choose columns."""
    names = [*flags.READING, *(["id"] if schema else flags.SCHEMA)]
    return datasets.read(path, schema=schema, **{name: options.get(name) for name in names})


def require_labels(path: str, data: Dataset) -> None:
    """Refuses a file that has no labels."""
    if data.Y is None:
        raise ValueError(f"{path}: has no labels to evaluate against; use jssvm predict")


def with_unknown_tags(data: Dataset, classes: np.ndarray) -> Dataset:
    """Replaces the tags −100 and −1 with None, as training does, unless they are in `classes`."""
    if data.task == "multilabel":
        return data
    if data.task == "multioutput":
        columns = [without_marks([y], own)[0] for y, own in zip(data.Y.T, classes, strict=True)]
        return dataclasses.replace(data, Y=np.stack(columns, axis=1))
    return dataclasses.replace(data, Y=without_marks(data.Y, classes))


@contextlib.contextmanager
def naming(path: str) -> Iterator[None]:
    """Adds the file's name to an estimator's error about one of its examples."""
    try:
        yield
    except ValueError as error:
        if "example " not in str(error):
            raise
        raise ValueError(f"{path}: {error} (counting from 0)") from None


def model_and_data(options: dict[str, Any]) -> tuple[Any, Dataset]:
    """Loads the model, applies the flags to it, and reads the data with its schema."""
    path = options["model"]
    model = jssvm.load(path)
    if not isinstance(model, MultiLabelSSVM | MultiOutputSSVM | ChainClassifier):
        raise ValueError(
            f"{path}: no file format holds the data of a {type(model).__name__}; use jssvm.load "
            "in Python"
        )
    if getattr(model, "status_", None) in ("interrupted", "max_iter", "max_time"):
        warnings.warn(f"{path}: its training is unfinished ({model.status_})", stacklevel=2)
    model.set_params(**{name: options[name] for name in ("decoder", "devices") if name in options})
    if not hasattr(model, "schema_"):
        model.schema_ = _schema_of(path, model)
    return model, read(options["data"], options, model.schema_)


def predictions(model: Any, data: Dataset, options: dict[str, Any]) -> Any:
    """The model's labellings, under the flags that bound the number of labels."""
    counts = {name: options[name] for name in flags.COUNTS if name in options}
    if counts and data.task != "multilabel":
        raise ValueError(f"--{min(counts)} does not apply to {data.task} data")
    return model.predict(data.X, **counts)


def _schema_of(path: str, model: Any) -> Schema:
    """Builds a schema for a model that was fitted in Python, and so has none."""
    schema: Schema | None
    if isinstance(model, ChainClassifier):
        text_tags = model.classes_.dtype.kind == "U"
        schema = {"task": "chain", "n_features": model.n_features_in_, "text_tags": text_tags}
        if model.vocabulary_ is not None:
            schema = schema_of_features(model.vocabulary_)
        if schema is None or model.n_edge_features_:
            raise ValueError(
                f"{path}: fitted in Python on features that no file holds; fit it on "
                "token_features or window_features, or use jssvm.load in Python"
            )
        return schema
    names = model.label_names_ or list(map(str, range(len(model.classes_))))
    schema = {
        "task": "multilabel",
        "n_features": model.n_features_in_,
        "n_labels": len(names),
        "label_names": names,
    }
    if isinstance(model, MultiOutputSSVM):
        classes = [own.astype(str).tolist() for own in model.classes_]
        schema |= {"task": "multioutput", "classes": dict(zip(names, classes, strict=True))}
    if hasattr(model, "feature_names_in_"):
        schema |= {"columns": list(model.feature_names_in_), "categories": {}}
    return schema
