"""Edges, and the oracle that trains them, on generated data. It takes about a minute.

python -m experiments.demo

In Synth2 exactly one of ten labels is on, which a classifier for each label cannot express.
"""

import dataclasses
import tempfile
import time
from pathlib import Path
from typing import Any

import jssvm
from experiments.common import Cell, Run, launch
from experiments.finley_joachims import multilabel
from experiments.finley_joachims import published as paper

DATASET, C = "synth2+intercept", 1000.0


def fit_and_test(*, training: str, C: float, tol: float, **data: Any) -> Cell:
    _, test = multilabel.load(**data)
    began = time.perf_counter()
    problem = multilabel.problem_for(training, **data).replace(C=C)
    solution = jssvm.solve(problem, tol=tol, seed=data["seed"])
    seconds = time.perf_counter() - began
    loss = multilabel.percent_loss(jssvm.predict(solution, test.X, decoder="exact"), test.Y)
    return {"loss": loss, "seconds": seconds, **multilabel.describe_fit(solution)}


def main(run: Run) -> None:
    (data,) = multilabel.data_settings(dataclasses.replace(run, datasets=[DATASET]))
    settings = data | {"C": 30.0 if run.quick else C, "tol": 0.01}
    grid = [settings | {"training": name} for name in ("edgeless", *paper.ORACLES)]
    with tempfile.TemporaryDirectory() as folder:  # a demo always trains afresh
        fits = dataclasses.replace(run, output=Path(folder)).cells(fit_and_test, grid)
    run.write_json(fits)
    default = multilabel.default_loss(*multilabel.load(**data))["mean"]
    print(f"\nSynth2 with an intercept, C = {settings['C']:g}, exact decoding.")
    print(f"Always predicting the same labels loses {default:.2f}%. Times include compiling.\n")
    run.write_table(
        ["Training", "Test loss, %", "Proved gap, %", "Status", "Seconds"],
        [
            [
                multilabel.oracle_title(fit["training"]),
                multilabel.with_error(fit["loss"]),
                "no proof" if fit["primal"] is None else f"{100 * fit['gap']:.2f}",
                fit["status"],
                f"{fit['seconds']:.1f}",
            ]
            for fit in fits
        ],
    )


if __name__ == "__main__":
    launch("demo", main)
