"""Max-margin Markov networks on nine folds of the handwriting data: error, time and memory."""

import time
from typing import Any

from absl import flags

import jssvm
from experiments import protocol
from experiments.common import Cell, Run, launch
from experiments.taskar_guestrin_koller import ocr

KERNELS = flags.DEFINE_list("kernels", "linear,quadratic,rbf", f"Of {', '.join(ocr.KERNELS)}.")
KERNEL_TOL = flags.DEFINE_float("kernel_tol", 0.15, "The gap at which a last kernel fit stops.")
TEST_FOLD = flags.DEFINE_integer("test_fold", 1, "The fold to test on.", 0, 9)
flags.register_validator(KERNELS, lambda names: set(names) <= set(ocr.KERNELS), "unknown kernel")


def _estimator(kernel: str, tol: float, seed: int) -> Any:
    options: dict[str, Any] = ocr.KERNELS[kernel] | {"tol": tol, "random_state": seed}
    return jssvm.estimators.ChainSSVM(loss="hamming_count", **options)


def _choose(*, kernel: str, fold: int, words: int, tol: float, seed: int) -> Cell:
    X, y = protocol.sample(protocol.load("ocr", fold)[1], words, seed)
    held, prices = protocol.held_out(len(y), seed), ocr.prices_for(kernel)
    return protocol.choose_price(_estimator(kernel, tol, seed), X, y, held, prices)


def _fit(*, kernel: str, price: float, fold: int, words: int | None, tol: float, seed: int) -> Cell:
    (X_test, y_test), train = protocol.load("ocr", fold)
    X, y = protocol.sample(train, words, seed)
    estimator = _estimator(kernel, tol, seed).set_params(C=price * len(y), verbose=True)
    began = time.perf_counter()
    estimator.fit(X, y)
    seconds = time.perf_counter() - began
    error = protocol.node_error(y_test, estimator.predict(X_test))
    return {"error": error, "fit_seconds": seconds} | protocol.certificate(estimator)


def choose(**settings: Any) -> Cell:
    """C / n, from a sample of the training words whose Gram matrix is small enough to store."""
    return protocol.with_peak_memory(_choose, **settings)


def fit(**settings: Any) -> Cell:
    """A fit from nothing, compilation included."""
    return protocol.with_peak_memory(_fit, **settings)


def main(run: Run) -> None:
    kernels = KERNELS.value[:1] if run.quick else KERNELS.value
    shared = {"fold": TEST_FOLD.value, "tol": 0.1 if run.quick else 1e-2, "seed": run.seed}
    grid = [{"kernel": kernel, "words": 60 if run.quick else 1000} | shared for kernel in kernels]
    choices = run.cells(choose, grid)
    final = [
        settings
        | {"price": choice["price"], "words": 60 if run.quick else None}
        | ({} if settings["kernel"] == "linear" else {"tol": KERNEL_TOL.value})
        for settings, choice in zip(grid, choices, strict=True)
    ]
    cells = run.cells(fit, final)
    run.write_json({"choices": choices, "fits": cells})
    ours = {f"{cell['kernel']} M3N": cell for cell in cells}
    rows = [
        [
            name,
            f"{cell['error']:.2f}",
            f"{cell['price']:g}",
            f"{cell['gap']:.2%}",
            f"{cell['fit_seconds']:.0f}",
            f"{cell['peak_gigabytes']:.2f}",
        ]
        for name, cell in ours.items()
    ]
    rows += [[name, f"{error:g}", "", "", "", ""] for name, error in ocr.NINE_FOLDS.items()]
    run.write_table(["Model", "Character error %", "C / n", "Gap", "Fit, s", "Peak GB"], rows)
    run.write_figure(ocr.nine_folds_chart({name: cell["error"] for name, cell in ours.items()}))


if __name__ == "__main__":
    launch("ocr_nine_folds", main)
