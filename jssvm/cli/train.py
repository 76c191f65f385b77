"""`jssvm train`."""

import os
import time
from typing import Any

import numpy as np

import jssvm
from jssvm import datasets
from jssvm.cli import INTERRUPTED, cluster, costs, flags, inputs, metrics, picture, report
from jssvm.datasets import Dataset
from jssvm.datasets.dataset import TABLE_TASKS
from jssvm.estimators import ChainSSVM, GraphSSVM, MultiLabelSSVM, MultiOutputSSVM
from jssvm.estimators.fitting import automatic
from jssvm.selection.selector import is_auto
from jssvm.storage import archive, destinations
from jssvm.training.solution import relative_gap

_ESTIMATORS = {
    "multilabel": MultiLabelSSVM,
    "multioutput": MultiOutputSSVM,
    "chain": ChainSSVM,
    "graph": GraphSSVM,
}


def run(options: dict[str, Any]) -> int:
    """Trains, saves and reports. What can be checked is checked before training."""
    several, leads = "coordinator" in options, not options.get("process_id")
    if several:
        cluster.join(options)
    if leads:
        _check_destinations(options)
    train, test = _data(options, with_test=leads)
    model, examples = _estimator(train, options), len(train.Y)
    if several:
        train = cluster.own_rows(train, options)

    began = time.perf_counter()
    with inputs.naming(options.get("train") or options["dataset"]):
        more = {"groups": train.groups, "checkpoint": options.get("checkpoint")}
        model.fit(train.X, train.Y, train.sample_weight, **more)
    seconds, interrupted = time.perf_counter() - began, model.status_ == "interrupted"
    # After Ctrl-C the others may be inside a step, and would never reach the shutdown.
    if several and not interrupted:
        cluster.leave()
    if leads:
        _attach_names(model, train)
        results = {"examples": examples, **_summary(model), "seconds": seconds}
        if "model" in options:
            saved = jssvm.save(model, options["model"])
            if interrupted:  # it may have gone beside a finished one
                results["model"] = str(saved)
        if several:
            model.set_params(devices=None)
        _finish(model, None if interrupted else test, results, options)
    return INTERRUPTED if interrupted else 0


def _check_destinations(options: dict[str, Any]) -> None:
    """Checks that the model and the plot can be written. The fit checks its own checkpoint."""
    taken: dict[os.PathLike[str], str] = {}
    for name in ("train", "test", "labels", "cost_matrix", "model", "checkpoint", "plot"):
        if name not in options:
            continue
        path = destinations.resolved(options[name])
        if name in ("model", "checkpoint", "plot") and path in taken:
            raise ValueError(f"--{name} would overwrite the file of --{taken[path]}")
        if name != "labels" or os.path.exists(path):
            taken[path] = name
    if "model" in options:
        archive.check_writable(options["model"], "model")
    if "plot" in options:
        picture.check_writable(options["plot"])


def _data(options: dict[str, Any], with_test: bool) -> tuple[Dataset, Dataset | None]:
    if "dataset" in options:
        train, test = datasets.load(options["dataset"], fold=options.get("fold"))
    else:
        train, test = inputs.read(options["train"], {"features": "auto"} | options), None
    if "test" in options and with_test:
        test = inputs.read(options["test"], options | {"id": None}, train.schema)
        inputs.require_labels(options["test"], test)
    return train, test if with_test else None


def _estimator(train: Dataset, options: dict[str, Any]) -> Any:
    model = _ESTIMATORS[train.task]()
    given = {name: options[name] for name in flags.ESTIMATOR if name in options}
    for name in sorted(given.keys() - model.get_params().keys()):
        raise ValueError(f"--{name} does not apply to {train.task} data")
    return model.set_params(**given | costs.priced(options, train))


def _attach_names(model: Any, train: Dataset) -> None:
    """Stores the column names and the schema in the model, so that it can read later files."""
    model.schema_ = train.schema
    if train.task in TABLE_TASKS:
        model.label_names_ = train.label_names
        if train.feature_names:
            model.feature_names_in_ = np.array(train.feature_names, object)


def _summary(model: Any) -> dict[str, Any]:
    chosen = {"edges": len(model.edges_)} if is_auto(automatic.edges(model)) else {}
    return {
        "solver": model.solver_,
        "oracle": model.oracle_,
        "decoder": model.decoder_,
        "C": model.C_,
        **chosen,
        "status": model.status_,
        "primal": model.primal_,
        "dual": model.dual_,
        "gap": relative_gap(model.primal_, model.dual_),
        "steps": model.n_iter_,
    }


def _finish(model: Any, test: Dataset | None, results: dict, options: dict[str, Any]) -> None:
    """The fit's results are printed even if the test data or the pictures fail."""
    try:
        if path := options.get("plot"):
            if model.status_ == "interrupted" and destinations.holds_data(path):
                path = destinations.unused_beside(path, "interrupted")
                results["plot"] = str(path)
            picture.write(model, path)
        if test is not None:
            test = inputs.with_unknown_tags(test, model.classes_)
            with inputs.naming(options.get("test") or options["dataset"]):
                results |= metrics.measure(test, model.predict(test.X))
            del results["per_label"]  # it would push the bounds off the screen
    finally:
        report.show(results, options.get("json", False))
