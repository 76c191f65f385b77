"""The features of the two sets of images, whose pixels are the nodes of a grid, row by row."""

from functools import cache
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from jssvm.datasets.dataset import Dataset

# Neighbours count as alike up to a colour distance of about 0.14, the root of this.
_CONTRAST = 0.02
# The background comes first. The others say which way the snake goes on.
_SNAKE_COLOURS = np.array([(0, 0, 255), (0, 255, 0), (0, 255, 255), (255, 0, 0), (255, 255, 0)])


def read_horses(path: Path, part: str) -> Dataset:
    """A node has 20 features of its colour and position. An edge has 1 and a colour similarity."""
    images, masks = _arrays(path, part, "images", "masks")
    _, rows, columns, _ = images.shape
    edges = _edges(rows, columns)
    positions = np.indices((rows, columns)).reshape(2, -1).T / (rows - 1, columns - 1)
    first, second = np.triu_indices(5)
    X = []
    for image in images:
        colours = image.reshape(-1, 3) / 255
        v = np.hstack([colours, positions]) - 0.5
        nodes = np.hstack([v, v[:, first] * v[:, second]], dtype=np.float32)
        distances = np.square(colours[edges[:, 0]] - colours[edges[:, 1]]).sum(axis=1)
        likeness = np.exp(-distances / _CONTRAST)
        X.append((nodes, edges, np.stack([np.ones(len(edges)), likeness], 1, dtype=np.float32)))
    return _graphs(X, list(masks.reshape(len(masks), -1).astype(np.int32)))


def read_snakes(path: Path, part: str) -> Dataset:
    """A node has the colours of its 3 x 3 window. An edge has both ends' features, by direction."""
    shapes, colours, labels = _arrays(path, part, "shapes", "colours", "labels")
    starts = np.cumsum(shapes.prod(axis=1))[:-1]
    codes = (colours[:, None] == _SNAKE_COLOURS).all(axis=2).argmax(axis=1)
    X = []
    for (rows, columns), cells in zip(shapes.tolist(), np.split(codes, starts), strict=True):
        padded = np.pad(cells.reshape(rows, columns), 1)
        windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3))
        nodes = np.eye(len(_SNAKE_COLOURS), dtype=np.float32)[windows].reshape(len(cells), -1)
        edges = _edges(rows, columns)
        ends = nodes[edges].reshape(len(edges), -1)
        down = (edges[:, 1] - edges[:, 0] == columns)[:, None]
        X.append((nodes, edges, np.hstack([ends * ~down, ends * down])))
    return _graphs(X, np.split(labels.astype(np.int32), starts))


def _arrays(path: Path, part: str, *names: str) -> list[np.ndarray]:
    try:
        with path.open("rb") as stream, np.load(stream) as arrays:
            return [arrays[f"{part}_{name}"] for name in names]
    except (BadZipFile, EOFError, KeyError, ValueError):
        wanted = " and ".join(f"{part}_{name}" for name in names)
        raise ValueError(f"{path}: not an npz file of {wanted}; get a whole copy") from None


@cache
def _edges(rows: int, columns: int) -> np.ndarray:
    """One array for all images of a size, so it is read-only."""
    from jssvm.models import grid_edges

    edges = grid_edges(rows, columns).astype(np.int32)
    edges.flags.writeable = False
    return edges


def _graphs(X: list[tuple[np.ndarray, np.ndarray, np.ndarray]], Y: list[np.ndarray]) -> Dataset:
    return Dataset(X, Y, "graph", schema={"task": "graph", "n_features": X[0][0].shape[1]})
