"""Size limits of the readers and estimators. Each is checked before memory is allocated."""

from typing import NamedTuple


class Limit(NamedTuple):
    """The largest allowed count of something, with advice for the error message."""

    what: str
    most: int
    advice: str

    def check(self, count: int, place: str = "") -> None:
        """Raises ValueError if `count` is past the limit."""
        if count > self.most:
            raise ValueError(
                f"{place}{count:,} {self.what} are past the limit of {self.most:,}; {self.advice}"
            )


LABELS = Limit(
    "labels",
    10_000,
    "keep only the most frequent and number them without gaps, or train on groups of labels",
)
CLASSES = Limit("classes", 2_000, "merge the rare ones, and check that y holds classes")
FEATURES = Limit("features", 20_000_000, "renumber the features without gaps, or hash them")
CATEGORIES = Limit("categories", 1_000, "encode the column as numbers, or list it in ignore")
DENSE_CELLS = Limit(
    "cells of a dense array", 500_000_000, "use a sparse format, or fewer labels or states"
)
NODES = Limit("nodes", 1_000_000, "split the example into parts, such as sentences")
WEIGHTS = Limit("weights", 250_000_000, "drop rare features, or hash them into fewer")
KERNEL_ROWS = Limit("rows under a kernel", 500_000, 'use the feature map "nystroem" or "fourier"')
MAPPED_CELLS = Limit(
    "cells of mapped features", 1_000_000_000, "use fewer components, or the linear kernel"
)
EDGE_MARGINALS = Limit(
    "marginals on a device",
    500_000_000,
    "use fewer rows or more devices; for many labels, train on groups of them; "
    'for many classes, use the solver "frank_wolfe" and no edge features',
)
LOSS_TABLE = Limit(
    "values of a loss of counts", 100_000_000, "train on groups of labels, or use Hamming costs"
)
TOP_K = Limit("labellings of an example", 1_000, "ask for a smaller k")
