"""The benchmark's rows. Each has a data set, the sides that are timed on it, and its targets."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from experiments.benchmarks.targets import (
    BASELINE,
    OURS,
    SMALLER,
    AsAccurate,
    AtMost,
    Faster,
    Growth,
    Memory,
    Proves,
    Target,
    Within,
)

CHOSEN = "chosen"  # in place of C: the runner takes C from `--Cs`, or cross-validates it
# The runner fills in the values of these options of a side.
OPTIMUM = "optimum"  # the lower bound that jssvm reached on this row
CACHE = "compilation_cache"  # a cache folder that an earlier process has filled
SAVE_TO = "save_to"  # the file in which a fit saves its model
MODEL = "model"  # a saved model; the row gives the name of the row whose fit saves it
OUTPUT = "output"  # the folder for a script's results; the script also gets the option "quick"


@dataclasses.dataclass(frozen=True)
class Side:
    """One library's way of doing a row's work."""

    name: str
    function: str  # in `sides/`
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    environment: str | None = None  # the name of a peer's environment; None for the benchmark's own
    work: str | None = None  # None for the row's work
    to_the_end: bool = False  # whether a peer may run longer than the targets need

    @property
    def ours(self) -> bool:
        return self.name.startswith((OURS, BASELINE))

    @property
    def compiles(self) -> bool:
        return self.ours or self.environment == "pgmax"


@dataclasses.dataclass(frozen=True)
class Row:
    """One line of the table."""

    title: str
    work: str  # see `works.work_file`; `NAME-test` is a trained model's MRFs for the test rows
    sides: list[Side]  # jssvm's side comes first
    targets: list[Target]
    warm: bool = True  # whether the work is repeated in the same process, for a warm time
    optimum: tuple[float, float] | None = None  # bounds from an independent solver
    small: bool = False  # whether a baseline runs the row even if it is not a fit
    listed: bool = True  # whether docs/speed.md shows it

    @property
    def compared(self) -> bool:
        """Whether `--baseline` runs this row. It runs all fits, scripts and small rows."""
        fits = self.sides[0].function.startswith(("jssvm_fits", "parsers", "scripts"))
        return self.small or fits

    @property
    def baseline(self) -> Side:
        return dataclasses.replace(self.sides[0], name=BASELINE)


_PYSTRUCT: dict[str, dict[str, Any]] = {
    "PyStruct 1-slack": {"solver": "one_slack", "cache": 50},
    "PyStruct Frank-Wolfe": {"solver": "frank_wolfe"},
}
_CRFSUITE = Side("CRFsuite", "crfsuite_fit.chain", environment="crfsuite")
_MULTILABEL = {"C": 100.0, "tol": 1e-3}
_ONE_FOLD, _NINE_FOLDS = {"C": 70.4, "tol": 1e-2}, {"C": 617.3, "tol": 1e-2}
_PARSER = {"price": 0.01, "tol": 1e-2}
_LINEAR_SVC = Side("LinearSVC", "linear_svc.one_vs_rest", {"C": 0.1})
_QUADRATIC = {"kernel": "poly", "degree": 2, "gamma": 1 / 16, "coef0": 0.5, "fit_intercept": False}


def _multilabel(**options: Any) -> Side:
    return Side(OURS, "jssvm_fits.multilabel", options)


def _chain(**options: Any) -> Side:
    return Side(OURS, "jssvm_fits.chain", options)


def _relaxed(data: str, optimum: tuple[float, float], *targets: Target) -> Row:
    peers = [
        Side(name, "pystruct_fits.multilabel", _MULTILABEL | options, "pystruct")
        for name, options in _PYSTRUCT.items()
    ]
    sides = [_multilabel(**_MULTILABEL), *peers]
    wanted = [Faster("PyStruct", 50), *targets]
    return Row(
        f"{data.title()}, relaxed, to 0.1%", data, sides, wanted, optimum=optimum, small=True
    )


def _large(title: str, *targets: Target, peers: Sequence[Side] = (), warm: bool = True) -> Row:
    sides = [_multilabel(C=CHOSEN, tol=1e-2), *peers]
    title, work = f"{title}, relaxed, to 1%", title.lower()
    return Row(title, work, sides, list(targets), warm, small=warm, listed=not warm)


def _oracle_row(title: str, labels: int, sides: list[Side], targets: list[Target]) -> Row:
    title = f"{title}, {labels} labels, one problem"
    return Row(title, f"mrf-{labels}", sides, targets, small=True, listed=labels == 14)


def _graph(**options: Any) -> Side:
    return Side(OURS, "jssvm_fits.graph", options)


def _horses(images: int, limit: float, optimum: tuple[float, float]) -> Row:
    sides = [_graph(attractive=True, C=100.0, tol=1e-2)]
    title = f"Horses, {images} images, attractive, to 1%"
    return Row(title, f"horses-{images}", sides, [Within(limit, "cold")], False, optimum)


def _serving(title: str, function: str, *targets: Target, warm: bool = True) -> Row:
    """A use of the Spanish tagger. CRFsuite takes part in the rows with a warm time."""
    options = {MODEL: "conll2002"}
    peer = Side("CRFsuite", f"crfsuite_fit.{function}", options, "crfsuite")
    sides = [Side(OURS, f"jssvm_serving.{function}", options), *[peer] * warm]
    return Row(title, "conll2002", sides, list(targets), warm)


def _oracle(name: str) -> Side:
    return Side(OURS, "jssvm_oracles.maximise", {"name": name})


def _toulbar2(count: int | None) -> list[Side]:
    return [
        Side(name, "oracle_peers.toulbar2", {"preprocess": on, "count": count}, "toulbar2")
        for name, on in (("toulbar2", True), ("toulbar2, no preprocessing", False))
    ]


def _lp(labels: int) -> Row:
    sides = [_oracle("relaxed"), Side("thinqpbo", "oracle_peers.qpbo", environment="thinqpbo")]
    targets: list[Target] = [Faster("thinqpbo", 1)]
    if labels == 14:
        sides.append(Side("HiGHS", "oracle_peers.highs", {"count": 128}))
        targets.append(Faster("HiGHS", 50))
    return _oracle_row("LP oracle", labels, sides, targets)


def _exact(labels: int) -> Row:
    sides = [_oracle("exhaustive"), *_toulbar2(128)]
    targets: list[Target] = [Faster("toulbar2", 10)]
    if labels == 14:
        sides.append(Side("NumPy enumeration", "oracle_peers.enumeration"))
        targets.append(Faster("NumPy enumeration", 3))
    return _oracle_row("Exact oracle", labels, sides, targets)


def _lbp(labels: int) -> Row:
    options = {"iterations": 30, "damping": 0.5}
    sides = [
        Side(OURS, "jssvm_oracles.lbp", options),
        Side("PGMax", "pgmax_lbp.lbp", options, "pgmax"),
    ]
    return _oracle_row("LBP, 30 iterations", labels, sides, [Faster("PGMax", 2)])


def _ten_times(
    title: str, small: str, large: str, limits: tuple[float, float] = (15, 15), **options: Any
) -> Row:
    sides = [
        Side(OURS, "jssvm_steps.steps", options),
        Side(SMALLER, "jssvm_steps.steps", options, work=small),
    ]
    targets: list[Target] = [Growth("time", limits[0]), Growth("memory", limits[1])]
    return Row(f"Ten times the {title}, one step", large, sides, targets)


def _scaling(solver: str) -> Row:
    options: dict[str, Any] = {
        "solver": solver,
        "oracle": "relaxed" if solver == "m3n" else "exact",
    }
    title = f"rows, `{solver}`"
    row = _ten_times(title, "synth-2000", "synth-20000", (12, 10), task="multilabel", **options)
    return dataclasses.replace(row, small=True, listed=False)


ROWS: dict[str, Row] = {
    "scene-relaxed": _relaxed(
        "scene",
        (15.88642, 15.88644),
        Within(0.5),
    ),
    "yeast-relaxed": _relaxed("yeast", (40.8867, 40.8872), Within(1)),
    "scene-exact": Row(
        "Scene, exact, to 0.1%",
        "scene",
        [
            _multilabel(oracle="exact", **_MULTILABEL),
            Side("dlib", "dlib_fit.multilabel", _MULTILABEL | {OPTIMUM: None}, "dlib"),
        ],
        [Faster("dlib", 15)],
        optimum=(15.69054, 15.69056),
        small=True,
    ),
    "yeast-exact": Row(
        "Yeast, exact, to 0.1%",
        "yeast",
        [_multilabel(oracle="exact", **_MULTILABEL)],
        [],
        optimum=(40.7590, 40.7595),
        small=True,
        listed=False,
    ),
    "yeast-one-slack": Row(
        "Yeast, `one_slack`, to 0.1%",
        "yeast",
        [_multilabel(solver="one_slack", **_MULTILABEL)],
        [Within(30, "cold")],
        warm=False,
        optimum=(40.8867, 40.8872),
    ),
    "reuters": Row(
        "Reuters, ten labels, relaxed, to 0.1%",
        "reuters10",
        [_multilabel(C=300.0, tol=1e-3, fit_intercept=False)],
        [Within(10), Memory(1.5)],
        optimum=(30.4907, 30.4913),
        small=True,
    ),
    "ocr-one": Row(
        "OCR, one fold, to 1%",
        "ocr-one",
        [_chain(**_ONE_FOLD), _CRFSUITE],
        [Faster("CRFsuite", 1.5), Within(2)],
        optimum=(230.380, 230.383),
        small=True,
    ),
    "ocr-one-cached": Row(
        "OCR, one fold, with the compilation cache filled",
        "ocr-one",
        [_chain(compilation_cache=None, **_ONE_FOLD), _CRFSUITE],
        [],
        warm=False,
    ),
    "ocr-nine": Row(
        "OCR, nine folds, to 1%",
        "ocr-nine",
        [
            _chain(**_NINE_FOLDS),
            Side(
                "PyStruct Frank-Wolfe",
                "pystruct_fits.chain",
                _NINE_FOLDS | {"solver": "frank_wolfe"},
                "pystruct",
            ),
            _CRFSUITE,
        ],
        [Faster("PyStruct", 15), Faster("CRFsuite", 5), Within(13.5)],
        optimum=(1706.32, 1706.49),
        small=True,
    ),
    "ocr-kernel": Row(
        "OCR, one fold, quadratic kernel, to 1%",
        "ocr-one",
        [_chain(C=704.0, tol=1e-2, **_QUADRATIC)],
        [],
        small=True,
        listed=False,
    ),
    "ocr-nine-rbf": Row(
        "OCR, nine folds, RBF kernel, to 1%",
        "ocr-nine",
        [_chain(price=1.0, tol=1e-2, kernel="rbf")],
        [Within(300, "cold")],
        warm=False,
    ),
    "conll2000": Row(
        "CoNLL-2000 chunks, to 1%",
        "conll2000",
        [_chain(price=0.1, tol=1e-2), _CRFSUITE],
        [Faster("CRFsuite", 4, "cold"), Memory(0.8), AsAccurate("CRFsuite")],
        warm=False,
        optimum=(1095.6, 1104.1),
    ),
    "conll2002": Row(
        "CoNLL-2002 Spanish names, to 1%",
        "conll2002",
        [
            _chain(price=0.25, tol=1e-2, save_to=None),
            dataclasses.replace(
                _CRFSUITE, options={"c1": 0.1, "c2": 0.1, "max_iterations": 100, SAVE_TO: None}
            ),
        ],
        [Faster("CRFsuite", 1.5, "cold"), Memory(1)],
        warm=False,
        optimum=(2642.7, 2647.9),
    ),
    "serve-load": _serving(
        "Load the tagger and tag a sentence", "first_sentence", Within(1, "first"), warm=False
    ),
    "serve-one": _serving("Tag one sentence", "one_by_one", Faster("CRFsuite", 1 / 5)),
    "serve-all": _serving("Tag all of `esp.testb`", "all_at_once", Faster("CRFsuite", 1)),
    "serve-requests": _serving(
        "2,000 requests of random sizes",
        "requests",
        AtMost(12, "compilations"),
        AtMost(1, "% more memory over the second half"),
        AtMost(1, "% more memory maps"),
        warm=False,
    ),
    "horses-30": _horses(30, 15, (28.3839, 28.3843)),
    "horses-278": _horses(278, 90, (29.1227, 29.1252)),
    "graph-cut": Row(
        "MAP on a 256 × 256 attractive grid",
        "grid-256",
        [
            Side(OURS, "jssvm_oracles.graph_cut"),
            Side("PyMaxflow", "oracle_peers.maximum_flow", environment="pymaxflow"),
        ],
        [Proves(1), Faster("PyMaxflow", 1 / 5)],
    ),
    "snakes": Row(
        "Snakes, relaxed, to 1%",
        "snakes",
        [_graph(oracle="relaxed", loss="hamming_count", price=0.1, tol=1e-2)],
        [Within(45, "cold")],
        warm=False,
    ),
    "webkb": Row(
        "WebKB, to 0.1%", "webkb", [_graph(C=100.0, tol=1e-3)], [Within(30, "cold")], warm=False
    ),
    "parser": Row(
        "Dependency parser in Python, to 1%",
        "trees",
        [
            Side(OURS, "parsers.structured_svm", _PARSER),
            Side("dlib", "parsers.dlib_solver", _PARSER | {OPTIMUM: None}, "dlib", to_the_end=True),
        ],
        [Faster("dlib", 2, "first")],
        warm=False,
    ),
    **{f"lp-{labels}": _lp(labels) for labels in (14, 18, 50)},
    **{f"exact-{labels}": _exact(labels) for labels in (14, 18)},
    **{f"lbp-{labels}": _lbp(labels) for labels in (14, 50)},
    **{
        f"scaling-{solver}": _scaling(solver)
        for solver in ("cutting_plane", "one_slack", "m3n", "frank_wolfe", "subgradient")
    },
    "scaling-sentences": _ten_times(
        "sentences", "conll2002-500", "conll2002-5000", task="chain", price=0.25
    ),
    "scaling-labels": _ten_times(
        "labels", "labels-50", "labels-500", task="multilabel", loss="hamming_count", price=0.1
    ),
    "scaling-pixels": _ten_times(
        "pixels", "images-64", "images-202", task="graph", attractive=True
    ),
    "enron": _large("Enron", Within(30)),
    "enron-proofs": Row(
        "Enron's test rows, branch and bound",
        "enron-test",
        [_oracle("branch_and_bound"), *_toulbar2(None)],
        [Proves(0.99), Faster("toulbar2", 1)],
        small=True,
        listed=False,
    ),
    "tmc2007": _large("tmc2007", Within(60)),
    "imdb": _large("IMDB", Faster(BASELINE, 1, "cold"), Memory(1.5), warm=False),
    "bibtex": _large(
        "bibtex", Faster("LinearSVC", 1 / 25, "cold"), Memory(1.5), peers=[_LINEAR_SVC], warm=False
    ),
    "corel5k": Row(
        "Corel5k, 374 labels, relaxed, to 1%",
        "corel5k",
        [_multilabel(loss="hamming_count", price=0.1, tol=1e-2)],
        [Within(120, "cold"), Memory(2)],
        warm=False,
    ),
    "table2": Row(
        "Table 2 of Finley and Joachims",
        "scene",
        [Side(OURS, "scripts.table2", {OUTPUT: None})],
        [Within(600, "cold")],
        warm=False,
    ),
}
