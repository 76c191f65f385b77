"""What the handwriting experiments share: kernels, values of C and published figures."""

from typing import Any

from experiments.common import new_figure

# Character error in %, from van der Maaten, Welling and Saul (AISTATS 2011), Table 1.
NINE_FOLDS = {
    "linear CRF, published": 14.2,
    "linear M3N, published": 13.5,
    "neural CRF, published": 4.4,
    "hidden-unit CRF, published": 4.05,
}

# The kernels' scales are fixed. Only C is chosen for each fit.
_POLYNOMIAL = {"kernel": "poly", "gamma": 1 / 16, "coef0": 0.5}
KERNELS: dict[str, dict[str, Any]] = {
    "linear": {},
    "quadratic": _POLYNOMIAL | {"degree": 2},
    "cubic": _POLYNOMIAL | {"degree": 3},
    "rbf": {"kernel": "rbf"},
}


def prices_for(kernel: str) -> list[float]:
    """The values of C / n to try for a max-margin model."""
    # k(x, x) is about 30 for the linear kernel, 5 to 10 for the polynomials, and 1 for RBF.
    return {"linear": [0.01, 0.03, 0.1, 0.3], "rbf": [0.3, 1.0, 3.0, 10.0]}.get(
        kernel, [0.03, 0.1, 0.3, 1.0]
    )


def nine_folds_chart(errors: dict[str, float]) -> Any:
    """Our character errors above the published ones."""
    figure = new_figure(6.5, 3.2)
    axes = figure.subplots()
    for group, colour in ((errors, "C0"), (NINE_FOLDS, "0.65")):
        bars = axes.barh(list(group), list(group.values()), color=colour)
        axes.bar_label(bars, fmt="%.2f", padding=3)
    axes.invert_yaxis()
    axes.margins(x=0.12)
    axes.set(xlabel="character error, %", title="Handwriting: trained on nine folds")
    return figure
