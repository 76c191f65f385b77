import io
import json
import tomllib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import f1_score

import jssvm
from jssvm.cli import flags, report, train
from jssvm.cli.predict import as_text
from jssvm.estimators import ChainSSVM, GraphSSVM, MultiLabelSSVM, MultiOutputSSVM
from jssvm.labels.entities import entities, entity_f1
from jssvm.training.restarts import Phase
from tests.estimators.samples import chains, fitted, table

TRAIN = "train --train=train.csv --labels=a,b,=c"
FIXED = "--C=10 --tol=0.001"  # as `fitted` has them
QUICK = "--C=100 --tol=0.01"
NAMES = "Ana B-P\nva O\n\nvino O\nLuis B-P\n\nya O\nva O\n"


def test_train_predict_and_evaluate_agree_with_the_estimator(jssvm_command):
    (X, Y), model = table(), fitted(MultiLabelSSVM)
    status, out, err = jssvm_command(f"{TRAIN} --test=train.csv {FIXED} --model=m --json")
    results = json.loads(out)
    assert (status, err, results["status"]) == (0, "", "converged")
    assert [results["primal"], results["dual"]] == pytest.approx([model.primal_, model.dual_])
    assert results["hamming_loss"] == pytest.approx(1 - model.score(X, Y))
    evaluated = json.loads(jssvm_command("evaluate --model=m --data=train.csv --json")[1])
    assert list(evaluated.pop("per_label")) == ["a", "b", "=c"]
    assert evaluated.items() <= results.items()
    assert evaluated["macro_f1"] == pytest.approx(f1_score(Y, model.predict(X), average="macro"))

    pd.read_csv("train.csv")[["s", "q", "r", "p"]].to_csv("new.csv", index=False)
    Path("wide.csv").write_text(Path("new.csv").read_text(), encoding="utf-16")
    status, out, err = jssvm_command("predict --model=m --data=wide.csv --encoding=utf-16")
    header, *rows = out.splitlines()
    assert (status, err, header) == (0, "", "a,b,'=c")
    assert np.array_equal(np.loadtxt(rows, delimiter=","), model.predict(X))
    exact = json.loads(jssvm_command("predict --model=m --data=new.csv --json")[1])
    assert exact == {"labels": ["a", "b", "=c"], "predictions": model.predict(X).tolist()}
    assert "new.csv: has no labels" in jssvm_command("evaluate --model=m --data=new.csv")[2]
    assert jssvm.load("m").feature_names_in_.tolist() == list("pqrs")


def test_the_number_of_labels_can_be_bounded(jssvm_command):
    jssvm_command(f"{TRAIN} {FIXED} --model=m")
    (X, Y), line = table(), "--model=m --data=train.csv --min_labels=1 --max_labels=2 --json"
    expected = fitted(MultiLabelSSVM).predict(X, min_labels=1, max_labels=2)
    assert json.loads(jssvm_command(f"predict {line}")[1])["predictions"] == expected.tolist()
    loss = json.loads(jssvm_command(f"evaluate {line}")[1])["hamming_loss"]
    assert loss == pytest.approx(np.mean(expected != Y))


def test_scores_and_top_labels(jssvm_command):
    jssvm_command(f"{TRAIN} {FIXED} --model=m")
    scores, line = jssvm.load("m").decision_function(table()[0]), "--model=m --data=train.csv"
    shown = pd.read_csv(io.StringIO(jssvm_command(f"predict {line} --scores")[1]))
    assert list(shown) == ["a", "b", "'=c", "score a", "score b", "score =c"]
    np.testing.assert_allclose(shown.iloc[:, 3:], scores, atol=1e-6)
    best = json.loads(jssvm_command(f"predict {line} --scores --top=2 --json")[1])
    ranked = [sorted(zip(row, ["a", "b", "=c"], strict=True), reverse=True)[:2] for row in scores]
    assert best["top"] == [[name for _, name in row] for row in ranked]
    np.testing.assert_allclose(best["scores"], np.sort(scores)[:, :0:-1], atol=1e-6)
    assert jssvm_command(f"predict {line} --top=9")[1].startswith("a,b,'=c,top 1,top 2,top 3\n")

    shown = jssvm_command(f"evaluate {line} --top=1")[1]
    hits = table()[1][np.arange(len(scores)), scores.argmax(axis=1)]
    assert f"precision at 1   {hits.mean():.2%}\n" in shown
    assert shown.endswith(f" {table()[1][:, 2].sum()}  =c\n")


def test_cross_validation_pictures_and_the_report_for_people(jssvm_command, monkeypatch):
    monkeypatch.setattr(train, "time", SimpleNamespace(perf_counter=iter([100, 112.34]).__next__))
    searched = "--C=0.01,10 --cv=2 --tol=0.001 --plot=fit.svg"
    status, out, _ = jssvm_command(f"{TRAIN} --test=train.csv {searched}")
    shown, model = (
        {line[:17].strip(): line[17:] for line in out.splitlines()},
        fitted(MultiLabelSSVM),
    )
    assert (status, shown["C"], shown["seconds"]) == (0, "10", "12.3")
    bounds = [float(shown["dual"]), float(shown["primal"])]
    assert bounds == pytest.approx([model.dual_, model.primal_], rel=2e-3)
    losses = (model.predict(table()[0]) != table()[1]).mean(axis=1)
    assert shown["Hamming loss"] == f"{losses.mean():.2%} +- {stats.sem(losses):.2%}"
    picture = Path("fit.svg").read_text()
    assert all(text in picture for text in ("Convergence", "Label interactions", "chosen C = 10"))


def test_choosing_agrees_with_the_estimator(jssvm_command):
    (X, Y), frame = table(), pd.read_csv("train.csv")
    groups = [f"g{row % 4}" for row in range(len(X))]
    frame.assign(batch=groups).to_csv("train.csv", index=False)
    chosen = "--C=auto --edges=auto --scoring=f1_macro --cv=2 --groups=batch --class_weight=b:3"
    chosen += " --tol=0.001"
    results = json.loads(jssvm_command(f"{TRAIN} {chosen} --probability --model=m --json")[1])
    options = {"scoring": "f1_macro", "cv": 2, "class_weight": {1: 3}, "probability": True}
    model = MultiLabelSSVM(C="auto", edges="auto", tol=1e-3, **options).fit(X, Y, groups=groups)
    assert (results["C"], results["edges"]) == (model.C_, len(model.edges_))
    assert jssvm.load("m").get_params() == model.get_params()

    line, expected = "predict --model=m --data=train.csv --probability", model.predict_proba(X)
    shown = pd.read_csv(io.StringIO(jssvm_command(f"{line} --scores")[1]))
    assert list(shown)[3:7] == ["probability a", "probability b", "probability =c", "score a"]
    np.testing.assert_allclose(shown.iloc[:, 3:6], expected, atol=1e-3)
    best = json.loads(jssvm_command(f"{line} --top=2 --json")[1])
    np.testing.assert_allclose(best["probabilities"], np.sort(expected)[:, :0:-1], atol=1e-3)
    assert "scores" not in best


def test_an_arff_files_row_weights_are_trained_on(jssvm_command):
    header, *rows = Path("train.csv").read_text().splitlines()
    weights = np.arange(len(rows)) % 3 * 4
    lines = ["@relation 'r: -C -3'", *(f"@attribute '{name}' real" for name in header.split(","))]
    lines += ["@data", *(f"{row},{{{weight}}}" for row, weight in zip(rows, weights, strict=True))]
    Path("train.arff").write_text("\n".join(lines))
    results = json.loads(jssvm_command(f"train --train=train.arff {FIXED} --json")[1])
    expected = MultiLabelSSVM(C=10, tol=1e-3).fit(*table(), weights).primal_
    assert results["primal"] == pytest.approx(expected, rel=1e-3)
    assert expected != pytest.approx(fitted(MultiLabelSSVM).primal_, rel=1e-2)


def test_from_a_spreadsheet_of_texts_to_tags_with_ids(jssvm_command):
    rows = ["printer on fire,hardware;urgent", "cannot log in,login", "thank you,"] * 4
    Path("a.csv").write_text("no,body,tags\n" + "".join(f"T{i},{r}\n" for i, r in enumerate(rows)))
    Path("b.csv").write_text("body,no,other\nFire in the printer,007,7\nthank you,=B,8\n")
    jssvm_command(f"train --train=a.csv --id=no --text=body --tags=tags {QUICK} --model=m")
    assert jssvm_command("predict --model=m --data=b.csv") == (
        0,
        'no,tags\n007,"hardware, urgent"\n\'=B,\n',
        "",
    )
    assert json.loads(jssvm_command("predict --model=m --data=b.csv --id=other --json")[1]) == {
        "labels": ["hardware", "login", "urgent"],
        "predictions": [[1, 0, 1], [0, 0, 0]],
        "ids": ["7", "8"],
    }


def test_reading_flags_reach_the_reader_and_the_model_remembers_them(jssvm_command):
    Path("a.csv").write_text("printer on fire,hardware#urgent\ncannot log in,login\n" * 4)
    Path("b.csv").write_text("fire in the printer\n")
    jssvm_command(
        f"train --train=a.csv --noheader --text=1 --tags=2 --tag_separator=# {QUICK} --model=m"
    )
    assert jssvm_command("predict --model=m --data=b.csv") == (0, "2\nhardware#urgent\n", "")

    Path("a.tsv").write_text("1\tAna\tB-P\tO\n2\tva\tO\tO\n\n1\tya\tO\tO\n2\tAna\tB-P\tO\n")
    jssvm_command(f"train --train=a.tsv --word_column=2 --tag_column=3 {QUICK} --model=m")
    assert json.loads(jssvm_command("evaluate --model=m --data=a.tsv --json")[1])["chunk_f1"] == 1


def test_the_model_fills_missing_values_with_the_training_mean(jssvm_command):
    jssvm_command(f"{TRAIN} {FIXED} --impute=mean --model=m")
    frame = pd.read_csv("train.csv")
    frame.assign(p=None).to_csv("new.csv", index=False)
    found = json.loads(jssvm_command("predict --model=m --data=new.csv --json")[1])["predictions"]
    filled = frame.assign(p=frame.p.mean())[list("pqrs")].to_numpy()
    assert found == fitted(MultiLabelSSVM).predict(filled).tolist()


def test_sequences(jssvm_command):
    X, y = chains()
    lines = [
        f"{tag} qid:{i} " + " ".join(f"{j}:{value}" for j, value in enumerate(row, 1))
        for i, pair in enumerate(zip(X, y, strict=True), 1)
        for row, tag in zip(*pair, strict=True)
    ]
    Path("tags.dat").write_text("\n".join(lines))
    results = json.loads(jssvm_command(f"train --train=tags.dat {FIXED} --model=m --json")[1])
    assert results["primal"] == pytest.approx(fitted(ChainSSVM).primal_, rel=1e-3)
    jssvm.save(fitted(ChainSSVM), "from_python")
    for name in ("m", "from_python"):
        header, *rows = jssvm_command(f"predict --model={name} --data=tags.dat")[1].splitlines()
        expected = fitted(ChainSSVM).predict(X)
        assert header == "sequence,position,label" and rows[4] == f"2,1,{expected[1][0]}"
        assert [row.split(",")[2] for row in rows] == np.concatenate(expected).tolist()
    best = json.loads(jssvm_command("predict --model=m --data=tags.dat --top=1 --json")[1])
    assert [[label for [label] in steps] for steps in best["top"]] == best["predictions"]
    refusal = jssvm_command("predict --model=m --data=tags.dat --probability")[2]
    assert "train it with --probability" in refusal
    assert "--top does not apply" in jssvm_command("evaluate --model=m --data=tags.dat --top=1")[2]
    f1 = entity_f1(entities(y), entities(expected))
    assert f"chunk F1         {f1:.2%}\n" in jssvm_command("evaluate --model=m --data=tags.dat")[1]
    assert "a file that has words" in jssvm_command("predict --model=m --data=tags.dat --spans")[2]


def test_token_features_tag_a_name_that_training_never_saw(jssvm_command):
    Path("a.conll").write_text(NAMES)
    Path("b.conll").write_text("Eva\nsale\n\nsale\nEva\n")
    jssvm_command(f"train --train=a.conll --min_count=2 {QUICK} --model=m")
    assert "lower[0]=ana" not in jssvm.load("m").vocabulary_
    assert "does not apply" in jssvm_command("predict --model=m --data=b.conll --max_labels=1")[2]
    assert "case[0]=title" in jssvm.load("m").vocabulary_
    found = json.loads(jssvm_command("predict --model=m --data=b.conll --json")[1])
    assert found == {
        "predictions": [["B-P", "O"], ["O", "B-P"]],
        "words": [["Eva", "sale"], ["sale", "Eva"]],
    }


@pytest.mark.parametrize(
    ("given", "options"),
    [
        ("", {}),
        ("--features=window", {}),
        ("--tol=auto --C=auto --forbidden=none", {"tol": "auto", "C": "auto", "forbidden": None}),
        ("--cost=O:2 --loss=hamming_count", {"loss": jssvm.Hamming(count=True, cost={"O": 2})}),
        (
            "--max_time=2.5 --segments --noscale",
            {"max_time": 2.5, "segments": True, "scale": False},
        ),
    ],
)
def test_the_estimator_gets_the_flags_that_were_given_and_no_others(
    given, options, jssvm_command, monkeypatch
):
    def stop(model, *arguments, **more):
        seen.append(model.get_params())
        raise ValueError("seen")

    seen = []
    Path("a.conll").write_text(NAMES)
    monkeypatch.setattr(ChainSSVM, "fit", stop)
    jssvm_command(f"train --train=a.conll {given}")
    assert seen == [ChainSSVM(**options).get_params()]


def test_attractive_edges_on_a_named_set_of_graphs(jssvm_command, monkeypatch):
    grids = jssvm.datasets.make_grids(2, rows=3, columns=3, n_states=2)
    monkeypatch.setattr(jssvm.datasets, "load", lambda name, fold: (grids, None))
    options = "--attractive --C=1 --tol=0.05 --model=m"
    status, _, err = jssvm_command(f"train --dataset=horses {options}")
    table = jssvm.load("m").edge_coef_
    expected = GraphSSVM(attractive=True, C=1.0, tol=0.05).fit(grids.X, grids.Y).edge_coef_[0, 0]
    assert (status, err) == (0, "") and table[0, 0] == pytest.approx(expected) and expected > 0
    np.testing.assert_array_equal(table, table[0, 0] * np.eye(2))


def test_a_model_fitted_on_data_frames_reads_files_by_name(jssvm_command):
    frame = pd.read_csv("train.csv")
    X, Y = frame[list("srqp")], frame[["b", "a", "=c"]]
    jssvm.save(model := MultiLabelSSVM(C=10.0, tol=1e-3).fit(X, Y), "m")
    results = json.loads(jssvm_command("evaluate --model=m --data=train.csv --json")[1])
    assert results["hamming_loss"] == pytest.approx(1 - model.score(X, Y))


def test_ctrl_c_saves_a_model_that_says_it_is_unfinished(jssvm_command, monkeypatch):
    real, calls = Phase.advance, []

    def step(*args, **kwargs):
        if calls:
            raise KeyboardInterrupt
        calls.append(1)
        return real(*args, **kwargs)

    monkeypatch.setattr(Phase, "advance", step)
    status, out, err = jssvm_command(f"{TRAIN} --C=10 --tol=0 --model=m --json")
    assert (status, json.loads(out)["status"]) == (130, "interrupted")
    assert err.startswith("jssvm: warning: ") and "unfinished" in err and err.count("\n") == 1
    status, _, err = jssvm_command("predict --model=m --data=train.csv")
    assert status == 0 and "unfinished" in err


def test_json_has_null_for_an_infinite_bound(capsys):
    report.show({"primal": np.inf, "dual": 1.0}, as_json=True)
    assert capsys.readouterr().out == '{"primal": null, "dual": 1.0}\n'


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("", 2, "start with a command"),
        ("train", 2, "--train=FILE or --dataset=NAME"),
        ("train train.csv", 2, "unexpected 'train.csv'"),
        (f"{TRAIN} --max-iter=3", 2, "Did you mean: max_iter"),
        (f"{TRAIN} --C=big", 2, "--C=big: expected a number or auto or cv"),
        (f"{TRAIN} --model=", 2, "--model=: expected a value"),
        (f"{TRAIN} --fold=1", 2, "--fold goes with --dataset"),
        ("train --dataset=synth2 --text=a", 2, "--text goes with --train"),
        (f"{TRAIN} --processes=2", 2, "need all of --coordinator"),
        ("predict --model=m --data=train.csv --top=0", 2, "--top must be 1 or more"),
        ("predict --model=m --data=a.txt --spans --scores", 2, "does not go with --spans"),
        ("inspect", 2, "--model is missing: jssvm inspect --model=PATH"),
        (f"{TRAIN} --tol=soon", 2, "--tol=soon: expected a number or auto"),
        ("predict --data=train.csv", 2, "--model is missing"),
        (f"{TRAIN} --C=nan", 1, "C must be"),
        (f"{TRAIN} --solver=sgd", 1, "solver must be"),
        (f"{TRAIN} --forbidden=bio", 1, "--forbidden does not apply to multilabel"),
        (f"{TRAIN} --model=absent/m", 1, "cannot write absent/m"),
        (f"{TRAIN} --model=./train.csv", 1, "--model would overwrite the file of --train"),
        (f"{TRAIN} --checkpoint=wide.svm", 1, "wide.svm is damaged, or is not a jssvm checkpoint"),
        (f"{TRAIN} --plot=fit.doc", 1, "--plot=fit.doc"),
        (f"{TRAIN} --test=absent.csv", 1, "absent.csv: No such file"),
        ("train --train=train.csv --labels=a,z", 1, "'z'"),
        ("train --train=wide.svm", 1, "wide.svm: line 2: 1,000,000,000,000 features"),
        ("train --dataset=yest", 1, "unknown data set"),
        ("predict --model=train.csv --data=train.csv", 1, "not a jssvm model"),
    ],
)
def test_an_error_is_one_line_and_comes_before_training(
    line, status, message, jssvm_command, monkeypatch, folder
):
    monkeypatch.setattr(Phase, "advance", None)
    Path("wide.svm").write_text("0 1:1\n1 1000000000000:1\n")
    files = {path: path.read_bytes() for path in folder.iterdir()}
    found, out, err = jssvm_command(line)
    assert (found, out, err.count("\n")) == (status, "", 1) and message in err
    assert files == {path: path.read_bytes() for path in folder.iterdir()}


def test_names_stay_text_in_a_spreadsheet():
    risky = ["=1+1", "+a", "-LRB-", "@x", " =a", "007", "1-2", "3/4", "1e5", "1.50", "'=1+1"]
    assert list(map(as_text, risky)) == [f"'{name}" for name in risky]
    plain = ["B-NP", "0", "12", "-1", "3D", "é", -1]
    assert list(map(as_text, plain)) == plain


def test_each_option_of_the_estimators_has_a_flag():
    kinds = MultiLabelSSVM, MultiOutputSSVM, ChainSSVM, GraphSSVM
    options = {name for kind in kinds for name in kind().get_params()}
    assert options - {"classes", "warm_start"} == set(flags.ESTIMATOR)


def test_the_full_help_has_the_flags_that_the_short_one_leaves_out(jssvm_command):
    short, full = (jssvm_command(f"train {flag}")[1] for flag in ("--help", "--helpfull"))
    assert all(f"  --{name}" in full for name in {*flags.ESTIMATOR, *flags.COSTS, *flags.SCHEMA})
    assert "--solver" not in short and "--scoring" in short
    assert f"lists {full.count('  --') - short.count('  --')} more" in short


def test_the_version_is_the_projects(jssvm_command):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert jssvm_command("--version")[1] == f"jssvm {project['version']}\n"
