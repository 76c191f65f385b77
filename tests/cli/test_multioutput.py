"""Label columns that hold classes."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jssvm
from jssvm.cli import flags
from jssvm.cli.costs import priced
from tests.estimators.test_multioutput import columns, fitted_columns

TRAIN = "train --train=tickets.csv --labels=queue,urgency,team --C=10 --tol=0.001 --edges=full"


@pytest.fixture(autouse=True)
def tickets(folder):
    X, Y = columns()
    pd.DataFrame(X, columns=list("pqrs")).join(Y).to_csv("tickets.csv", index=False)


def test_train_predict_evaluate_and_inspect_agree_with_the_estimator(jssvm_command):
    (X, Y), model = columns(), fitted_columns()
    results = json.loads(jssvm_command(f"{TRAIN} --model=m --plot=p.svg --json")[1])
    assert results["primal"] == pytest.approx(model.primal_, rel=1e-3)
    assert "urgency" in Path("p.svg").read_text()
    expected = jssvm.load("m").predict(X)

    out = jssvm_command("predict --model=m --data=tickets.csv --scores")[1]
    shown = pd.read_csv(io.StringIO(out), dtype={"urgency": str})
    assert list(shown)[:4] == ["queue", "urgency", "team", "score queue=billing"]
    assert shown.iloc[:, :3].to_numpy().tolist() == expected.tolist()
    np.testing.assert_allclose(
        shown["score urgency=5"], model.decision_function(X)[1][:, 1], atol=0.05
    )

    figures = json.loads(jssvm_command("evaluate --model=m --data=tickets.csv --json")[1])
    right = pd.DataFrame(expected == Y.astype(str))
    assert figures["per_column"] == pytest.approx(right.mean().to_dict())
    assert figures["subset_accuracy"] == pytest.approx(right.all(axis=1).mean())
    assert figures["hamming_loss"] == pytest.approx(1 - figures["micro_f1"])
    assert figures["per_label"]["team=b"]["support"] == (Y.team == "b").sum()

    learned = json.loads(jssvm_command("inspect --model=m --top=1 --json")[1])
    assert learned["features"]["urgency=5"][0][0] == "pqrs"[model.coef_[4].argmax()]
    names, [(a, b, weight)] = list(learned["features"]), learned["edges"]
    assert model.edge_coef_[names.index(a), names.index(b)] == pytest.approx(weight, abs=0.02)


def test_a_model_from_python_reads_its_classes_by_name(jssvm_command):
    (X, Y), model = columns(), jssvm.load(jssvm.save(fitted_columns(), "m"))
    model.feature_names_in_ = np.array(list("pqrs"), object)  # as if X had been a data frame
    jssvm.save(model, "m")
    figures = json.loads(jssvm_command("evaluate --model=m --data=tickets.csv --json")[1])
    assert figures["hamming_loss"] == pytest.approx(1 - fitted_columns().score(X, Y))


def test_a_class_is_weighed_as_column_equals_class():
    data = jssvm.datasets.read("tickets.csv", labels="queue,urgency,team")
    options = flags.parse([*TRAIN.split(), "--class_weight=urgency=5:3"])[1]
    assert priced(options, data) == {"class_weight": {(1, "5"): 3}}
    with pytest.raises(ValueError, match="--cost does not apply"):
        priced({"cost": 2.0}, data)
