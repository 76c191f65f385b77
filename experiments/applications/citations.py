"""Fields of references: a chain and segments against python-crfsuite, on the same token features.

The data are AnyStyle's core references, by Sylvester Keil and its contributors (BSD licence).
"""

import itertools
import time
from collections.abc import Sequence
from xml.etree import ElementTree

import numpy as np

import jssvm
from experiments import protocol
from experiments.common import Cell, Run, launch
from experiments.crfsuite import require, train_and_tag
from jssvm.datasets.download import fetch
from jssvm.datasets.files import open_text

_PRICE, _TOL = 0.3, 0.2  # C over the number of references, and a gap by which the answers settle
_PEER = {"c1": 0.1, "c2": 0.1, "max_iterations": 100, "feature.possible_transitions": True}

Tags = Sequence[str]


def load(references: int | None, seed: int) -> list[protocol.Labelled]:
    """So many training references, and every third one to test on. A word's tag is its field."""
    with open_text(fetch("citations/core.xml.gz")) as stream:
        root = ElementTree.fromstringlist(list(stream))
    tagged = [[(w, field.tag) for field in own for w in (field.text or "").split()] for own in root]
    X = [jssvm.datasets.token_features([word for word, _ in pairs]) for pairs in tagged]
    y = [[tag for _, tag in pairs] for pairs in tagged]
    held = np.arange(len(y)) % 3 == 2
    train, test = (protocol.chosen((X, y), np.flatnonzero(part)) for part in (~held, held))
    return [protocol.sample(train, references, seed), test]


def fields(tags: Tags) -> set[tuple[int, int, str]]:
    """The (start, end, name) of each run of one tag."""
    cuts = [place for place in range(1, len(tags)) if tags[place] != tags[place - 1]]
    return {(a, b, tags[a]) for a, b in itertools.pairwise([0, *cuts, len(tags)])}


def as_bioes(tags: Tags) -> list[str]:
    return [
        f"{prefix}-{name}"
        for start, end, name in sorted(fields(tags))
        for prefix in ("S" if end - start == 1 else f"B{'I' * (end - start - 2)}E")
    ]


def _measures(truth: Sequence[Tags], found: Sequence[Tags], seconds: float) -> Cell:
    pairs = [(fields(a), fields(b)) for a, b in zip(truth, found, strict=True)]
    f1 = 200 * sum(len(a & b) for a, b in pairs) / sum(len(a) + len(b) for a, b in pairs)
    return {"f1": f1, "whole": 100 * np.mean([a == b for a, b in pairs]), "fit_seconds": seconds}


def _fit_ssvm(*, references: int | None, seed: int, price: float | None, options: dict) -> Cell:
    (X, y), (X_test, y_test) = load(references, seed)
    model = jssvm.estimators.ChainSSVM(C=price * len(y) if price else "auto", random_state=seed)
    began = time.perf_counter()
    model.set_params(**options).fit(X, y)
    seconds = time.perf_counter() - began
    return _measures(y_test, model.predict(X_test), seconds) | protocol.certificate(model)


def ssvm(**settings: object) -> Cell:
    """A fit from nothing, with the indexing of the features and compilation."""
    return protocol.with_peak_memory(_fit_ssvm, **settings)


def crfsuite(*, references: int | None, seed: int, bioes: bool) -> Cell:
    """A CRF by L-BFGS. With `bioes`, it learns recoded tags, whose prefixes are then dropped."""
    (X, y), (X_test, y_test) = load(references, seed)
    found, seconds = train_and_tag(X, map(as_bioes, y) if bioes else y, X_test, _PEER)
    found = [[tag[2:] if bioes else tag for tag in tags] for tags in found]
    return _measures(y_test, found, seconds)


def main(run: Run) -> None:
    require()
    data = {"references": 100 if run.quick else None, "seed": run.seed}
    given = {"loss": "hamming_count", "tol": _TOL}
    ours = {
        "ChainSSVM, a chain": {"price": _PRICE, "options": given | {"segments": False}},
        "ChainSSVM, segments": {"price": _PRICE, "options": given | {"segments": True}},
    }
    if not run.quick:
        ours["ChainSSVM, no option set"] = {"price": None, "options": {}}
    peers = {"python-crfsuite": {"bioes": False}, "python-crfsuite, BIOES tags": {"bioes": True}}
    fits: dict[str, Cell] = {}
    for function, grid in ((ssvm, ours), (crfsuite, peers)):
        fits |= zip(grid, run.cells(function, [data | each for each in grid.values()]), strict=True)
    run.write_json(fits)
    columns = {"Field F1 %": "f1", "Wholly right %": "whole", "Fit, s": "fit_seconds"}
    rows = [[name, *(f"{fit[key]:.1f}" for key in columns.values())] for name, fit in fits.items()]
    run.write_table(["Model", *columns], rows)


if __name__ == "__main__":
    launch("citations", main)
