"""The benchmark's rows: the work, who does it, and the targets."""

import dataclasses
from typing import Any

from experiments.benchmarks.targets import (
    OURS,
    SMALLER,
    Faster,
    Growth,
    Memory,
    Proves,
    Target,
    Within,
)

CHOSEN = "chosen"  # as C: cross-validated, or given by a flag
OPTIMUM = "optimum"  # as an option: the lower bound that jssvm reached on this row


@dataclasses.dataclass(frozen=True)
class Side:
    name: str
    function: str  # in `sides/`
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    environment: str | None = None  # a peer's; by default the one that runs the benchmark
    work: str | None = None  # by default the row's

    @property
    def ours(self) -> bool:
        return self.name.startswith(OURS)

    @property
    def compiles(self) -> bool:
        return self.ours or self.environment == "pgmax"


@dataclasses.dataclass(frozen=True)
class Row:
    title: str
    work: str  # see `works.work_file`; `NAME-test` is a trained model's MRFs for the test rows
    sides: list[Side]
    targets: list[Target]
    warm: bool = True  # whether a second fit is affordable


_PYSTRUCT: dict[str, dict[str, Any]] = {
    "PyStruct 1-slack": {"solver": "one_slack", "cache": 50},
    "PyStruct Frank-Wolfe": {"solver": "frank_wolfe"},
}
_CRFSUITE = Side("CRFsuite", "crfsuite_fit.chain", environment="crfsuite")
_MULTILABEL = {"C": 100.0, "tol": 1e-3}
_ONE_FOLD, _NINE_FOLDS = {"C": 70.4, "tol": 1e-2}, {"C": 617.3, "tol": 1e-2}
_QUADRATIC = {"kernel": "poly", "degree": 2, "gamma": 1 / 16, "coef0": 0.5, "fit_intercept": False}


def _multilabel(**options: Any) -> Side:
    return Side(OURS, "jssvm_fits.multilabel", options)


def _chain(**options: Any) -> Side:
    return Side(OURS, "jssvm_fits.chain", options)


def _relaxed(data: str, *targets: Target) -> Row:
    peers = [
        Side(name, "pystruct_fits.multilabel", _MULTILABEL | options, "pystruct")
        for name, options in _PYSTRUCT.items()
    ]
    sides = [_multilabel(**_MULTILABEL), *peers]
    return Row(f"{data.title()}, relaxed, to 0.1%", data, sides, [Faster("PyStruct", 50), *targets])


def _large(title: str, target: Target) -> Row:
    sides = [_multilabel(C=CHOSEN, tol=1e-2)]
    return Row(
        f"{title}, relaxed, to 1%", title.lower(), sides, [target], isinstance(target, Within)
    )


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
    return Row(f"LP oracle, {labels} labels", f"mrf-{labels}", sides, targets)


def _exact(labels: int) -> Row:
    sides = [_oracle("exhaustive"), *_toulbar2(128)]
    targets: list[Target] = [Faster("toulbar2", 10)]
    if labels == 14:
        sides.append(Side("NumPy enumeration", "oracle_peers.enumeration"))
        targets.append(Faster("NumPy enumeration", 3))
    return Row(f"Exact oracle, {labels} labels", f"mrf-{labels}", sides, targets)


def _lbp(labels: int) -> Row:
    options = {"iterations": 30, "damping": 0.5}
    sides = [
        Side(OURS, "jssvm_oracles.lbp", options),
        Side("PGMax", "pgmax_lbp.lbp", options, "pgmax"),
    ]
    return Row(f"LBP, 30 iterations, {labels} labels", f"mrf-{labels}", sides, [Faster("PGMax", 2)])


def _scaling(solver: str) -> Row:
    options = {"solver": solver, "oracle": "relaxed" if solver == "m3n" else "exact", "count": 3}
    sides = [
        Side(OURS, "jssvm_steps.steps", options),
        Side(SMALLER, "jssvm_steps.steps", options, work="synth-2000"),
    ]
    targets: list[Target] = [Growth("time", 12), Growth("memory", 10)]
    return Row(f"Ten times the rows, `{solver}`", "synth-20000", sides, targets)


ROWS: dict[str, Row] = {
    "scene-relaxed": _relaxed("scene", Faster("PyStruct", 3, "cold"), Within(0.5)),
    "yeast-relaxed": _relaxed("yeast", Within(1)),
    "scene-exact": Row(
        "Scene, exact, to 0.1%",
        "scene",
        [
            _multilabel(oracle="exact", **_MULTILABEL),
            Side("dlib", "dlib_fit.multilabel", _MULTILABEL | {"optimum": OPTIMUM}, "dlib"),
        ],
        [Faster("dlib", 15)],
    ),
    "yeast-exact": Row(
        "Yeast, exact, to 0.1%", "yeast", [_multilabel(oracle="exact", **_MULTILABEL)], []
    ),
    "reuters": Row(
        "Reuters, ten labels, relaxed, to 0.1%",
        "reuters10",
        [_multilabel(C=300.0, tol=1e-3, fit_intercept=False)],
        [Within(10), Memory(1.5)],
    ),
    "ocr-one": Row(
        "OCR, one fold, to 1%",
        "ocr-one",
        [_chain(**_ONE_FOLD), _CRFSUITE],
        [Faster("CRFsuite", 1.5), Within(2)],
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
        [Faster("PyStruct", 15), Faster("CRFsuite", 4), Within(13.5)],
    ),
    "ocr-kernel": Row(
        "OCR, one fold, quadratic kernel, to 1%",
        "ocr-one",
        [_chain(C=704.0, tol=1e-2, **_QUADRATIC)],
        [],
    ),
    **{f"lp-{labels}": _lp(labels) for labels in (14, 18, 50)},
    **{f"exact-{labels}": _exact(labels) for labels in (14, 18)},
    **{f"lbp-{labels}": _lbp(labels) for labels in (14, 50)},
    **{
        f"scaling-{solver}": _scaling(solver)
        for solver in ("cutting_plane", "one_slack", "m3n", "frank_wolfe", "subgradient")
    },
    "enron": _large("Enron", Within(30)),
    "enron-proofs": Row(
        "Enron's test rows, branch and bound",
        "enron-test",
        [_oracle("branch_and_bound"), *_toulbar2(None)],
        [Proves(0.99), Faster("toulbar2", 1)],
    ),
    "tmc2007": _large("tmc2007", Within(60)),
    "imdb": _large("IMDB", Memory(8)),
    "bibtex": _large("bibtex", Memory(8)),
}
