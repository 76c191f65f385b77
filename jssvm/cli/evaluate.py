"""`jssvm evaluate`."""

from typing import Any

from jssvm.cli import inputs, metrics, report


def run(options: dict[str, Any]) -> int:
    """Prints how good the model's predictions are."""
    model, data = inputs.model_and_data(options)
    inputs.require_labels(options["data"], data)
    data = inputs.with_unknown_tags(data, model.classes_)
    if "top" in options and data.task != "multilabel":
        raise ValueError(f"--top does not apply to {data.task} data")
    with inputs.naming(options["data"]):
        results = metrics.measure(data, inputs.predictions(model, data, options))
        if "top" in options:
            results |= metrics.precision_at(data.Y, model.decision_function(data.X), options["top"])
    report.show(results, options.get("json", False))
    return 0
