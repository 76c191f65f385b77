"""The file of `jssvm train --plot`."""

from collections.abc import Callable
from pathlib import Path

from jssvm import plots
from jssvm.estimators.max_margin import MaxMargin
from jssvm.storage import destinations
from jssvm.storage.destinations import FileKind, FilePath

_SUFFIXES = (".png", ".pdf", ".svg")
# All three formats keep their creator as plain text, by which a later run knows the file.
_CREATOR = "jssvm train --plot"
_PICTURE = FileKind("plot", lambda path: _CREATOR.encode() in path.read_bytes())


def check_writable(path: str) -> None:
    """Raises, before training, any error about the path that `write` would raise after it."""
    if Path(path).suffix.lower() not in _SUFFIXES:
        raise ValueError(f"--plot={path}: the name must end in .png, .pdf or .svg")
    destinations.check_writable(path, _PICTURE)


def write(model: MaxMargin, path: FilePath) -> None:
    """The bounds, the edge weights and any cross-validation curve, side by side."""
    from matplotlib.figure import Figure

    panels: list[Callable[..., object]] = [plots.convergence, plots.interactions]
    if model.cv_results_:
        panels.append(plots.cross_validation)
    figure = Figure(figsize=(5.5 * len(panels), 4.5), layout="constrained")
    for draw, ax in zip(panels, figure.subplots(1, len(panels)), strict=True):
        draw(model, ax=ax)
    with destinations.replacing(path, _PICTURE) as stream:
        suffix = Path(path).suffix.lower()
        figure.savefig(stream, format=suffix[1:], dpi=120, metadata={"Creator": _CREATOR})
