"""Plots of a fitted estimator, drawn with Matplotlib."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["convergence", "cross_validation", "interactions"]

_MOST_NAMES = 40  # with more labels or classes than this, the axes show numbers instead of names


def convergence(estimator: object, *, ax: Axes | None = None) -> Axes:
    """Plots the upper and lower bounds on the objective after each step of training.

    If the oracle gives no upper bound, the estimate of the objective is drawn as a dashed line.

    Args:
      estimator: A fitted max-margin estimator, or a `jssvm.Solution`.
      ax: The axes to draw on. By default a new figure is made.

    Returns:
      The axes.
    """
    history = _attribute(estimator, "history_", "history")
    if history is None or not {"primal", "dual", "estimate"} <= history.keys():
        raise ValueError("convergence needs a fitted max-margin estimator or a Solution")
    ax = _axes(ax)
    proved = np.isfinite(history["primal"]).any()
    upper, lower = history["primal" if proved else "estimate"], history["dual"]
    steps, marker = np.arange(1, len(lower) + 1), "." if len(lower) <= 50 else None
    name = "primal (upper bound)" if proved else "estimate (no bound)"
    ax.plot(steps, upper, "-" if proved else "--", marker=marker, label=name)
    ax.plot(steps, lower, marker=marker, label="dual (lower bound)")
    ax.fill_between(steps, lower, upper, color="0.92")
    # The first upper bounds can be so high as to flatten all the rest.
    if 0 < 3 * upper[-1] < upper.max():
        ax.set_ylim(0, 3 * upper[-1])
    gap = (upper[-1] - lower[-1]) / upper[-1] if upper[-1] > 0 else 0
    ax.set(xlabel="step", ylabel="objective", title=f"Convergence (final gap {gap:.1e})")
    ax.locator_params(axis="x", integer=True)
    ax.legend()
    return ax


def interactions(estimator: Any, *, ax: Axes | None = None, edge_feature: int = 0) -> Axes:
    """Plots the edge weights as a heat map.

    The weights are a multi-label model's label interactions, a chain's transitions, or a graph's
    table of class pairs.

    Args:
      estimator: A fitted multi-label, chain or graph estimator.
      ax: The axes to draw on. By default a new figure is made.
      edge_feature: Which table to draw, for a model that has one for each edge feature.

    Returns:
      The axes.
    """
    table = _attribute(estimator, "transition_", "edge_coef_")
    if table is None:
        raise ValueError("interactions needs a fitted estimator with edges")
    names = estimator._output_names()
    if hidden := getattr(estimator, "hidden_states_", None):
        names = [f"{name} ({state})" for name in names for state in range(hidden)]
    if hasattr(estimator, "label_names_"):
        table = table + table.T
        texts = {"title": "Label interactions (both on)"}
    elif hasattr(estimator, "transition_"):
        texts = {"title": "Transitions", "ylabel": "from", "xlabel": "to"}
    else:
        texts = {"title": "Edge weights", "ylabel": "first end", "xlabel": "second end"}
    tables = table.reshape(-1, len(names), len(names))
    if edge_feature not in range(len(tables)):
        raise ValueError(f"edge_feature must be from 0 to {len(tables) - 1}, not {edge_feature!r}")
    ax, reach = _axes(ax), np.abs(tables[edge_feature]).max() or 1.0
    image = ax.imshow(tables[edge_feature], cmap="RdBu_r", vmin=-reach, vmax=reach)
    ax.figure.colorbar(image, ax=ax, label="weight", shrink=0.8)
    if len(names) <= _MOST_NAMES:
        shown = [str(name)[:24] for name in names]
        style: dict[str, Any] = {"parse_math": False, "fontsize": min(10, 200 / len(names))}
        turn = 90 if max(map(len, shown)) > 2 else 0
        ax.set_xticks(range(len(names)), shown, rotation=turn, **style)
        ax.set_yticks(range(len(names)), shown, **style)
    ax.set(**texts)
    return ax


def cross_validation(estimator: Any, *, ax: Axes | None = None) -> Axes:
    """Plots the held-out loss against C, with its standard error, and marks the chosen C.

    Args:
      estimator: An estimator that chose its own C, or the result of `jssvm.cross_validate`.
      ax: The axes to draw on. By default a new figure is made.

    Returns:
      The axes.
    """
    results = getattr(estimator, "cv_results_", estimator)
    if not hasattr(results, "best_C"):
        raise ValueError('cross_validation needs an estimator fitted with C="auto", "cv" or a list')
    ax, losses = _axes(ax), results.losses
    error, label = None, "one fold"
    if len(losses) > 1:
        error = losses.std(axis=0, ddof=1) / np.sqrt(len(losses))
        label = f"mean of {len(losses)} folds ± s.e."
    ax.errorbar(results.Cs, losses.mean(axis=0), error, marker="o", capsize=3, label=label)
    ax.axvline(results.best_C, color="0.4", linestyle=":", label=f"chosen C = {results.best_C:g}")
    ax.set(xscale="log", xlabel="C", ylabel="held-out loss", title="Cross-validation")
    ax.legend()
    return ax


def _attribute(estimator: object, name: str, other_name: str) -> Any:
    return getattr(estimator, name, getattr(estimator, other_name, None))


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]
