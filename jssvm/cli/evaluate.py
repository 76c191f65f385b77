"""`jssvm evaluate`."""

from typing import Any

from jssvm.cli import inputs, metrics, report


def run(options: dict[str, Any]) -> int:
    """Prints how good the model's predictions are."""
    model, data = inputs.model_and_data(options)
    inputs.require_labels(options["data"], data)
    with inputs.naming(options["data"]):
        found = model.predict(data.X)
    report.show(metrics.measure(data, found), options.get("json", False))
    return 0
