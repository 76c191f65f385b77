"""Spanish names of CoNLL-2002: `ChainSSVM` against python-crfsuite, on the same token features."""

import importlib.util

from absl import app

import jssvm
from experiments import protocol
from experiments.applications.chunking import chunk_f1, fit_crfsuite, sampled
from experiments.common import Cell, Run, launch

_QUICK = {"C": 25, "loss": "hamming_count", "tol": 0.01}  # with no search
_PEERS = {
    "python-crfsuite, default settings": {},
    "python-crfsuite, c1 = c2 = 0.1, 100 iterations": {
        "c1": 0.1,
        "c2": 0.1,
        "max_iterations": 100,
        "feature.possible_transitions": True,
    },
}


def ssvm(*, dataset: str, sentences: int | None, seed: int, options: dict) -> Cell:
    """As `jssvm train --features=token` fits it, but for `options`."""
    (X, y), (X_test, y_test) = sampled(dataset, sentences, seed)
    model = jssvm.estimators.ChainSSVM(random_state=seed)
    model.set_params(**options).fit(X, y)
    return {"f1": chunk_f1(y_test, model.predict(X_test))} | protocol.certificate(model)


def main(run: Run) -> None:
    if not importlib.util.find_spec("pycrfsuite"):
        raise app.UsageError("the comparison needs `pip install python-crfsuite`")
    data = {"dataset": "conll2002", "sentences": 100 if run.quick else None, "seed": run.seed}
    peers = run.cells(fit_crfsuite, [data | {"options": each} for each in _PEERS.values()])
    [ours] = run.cells(ssvm, [data | {"options": _QUICK if run.quick else {}}])
    fits = {"ChainSSVM": ours} | dict(zip(_PEERS, peers, strict=True))
    run.write_json(fits)
    rows = [[name, f"{fit['f1']:.2f}", f"{fit['cpu_seconds']:.0f}"] for name, fit in fits.items()]
    run.write_table(["Model", "Entity F1 %", "CPU s"], rows)


if __name__ == "__main__":
    launch("name_tagging", main)
