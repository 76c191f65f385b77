"""Writes what a release stores into a folder, for the tests here to hold later code to.

The folder 0.1.0 is from commit b6df227, and 0.2.0 from fc7f3aa. To pin a release, list its cases
below, copy `tests` into an empty folder so that this checkout's package is not found, and run there

    PYTHONPATH=RELEASE python -m tests.released.pin CHECKOUT/tests/released

It uses public names alone, so the tests share its data and its cases.
"""

import contextlib
import io
import json
import pickle
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jssvm
from jssvm import cli, estimators, features, inference, solvers
from tests.released import own_code

TAGS = np.array(["B-X", "I-X", "O"])
STATES = [[0, 1, 2, 0], [2, 0, 1], [0, 1], [2], [0, 1, 1, 2], [2, 2, 0], [0, 0], [2, 0, 1, 1]]
EDGES = {1: [], 2: [(1, 0)], 3: [(0, 1), (1, 2), (2, 0)], 4: [(0, 1), (0, 2), (3, 0)]}
PICKLED_ONLY = ("pipeline", "own_oracle")  # `save` refuses code
TICKETS = """\
ticket,body,age,channel,topics
9000,Refund the double charge please,3,mail,billing;refund
9001,Die Rechnung für März ist zu hoch,,phone,billing
9002,पानी नहीं मिला,1,mail,delivery
9003,我的账单有问题,7,chat,billing
9004,The C++ and C# books never arrived,2,chat,delivery
9005,"Remboursez-moi, le colis n'est pas arrivé",9,mail,delivery;refund
9006,Счёт слишком большой,4,phone,billing
9007,पार्सल नहीं आया refund please,5,chat,delivery;refund
9008,Die Rechnung never arrived,6,mail,billing;delivery
9009,我的账单有问题 refund,8,phone,billing;refund
"""


def data(form):
    """(X, y), from the one NumPy generator whose stream is frozen."""
    random = np.random.RandomState(0)
    X = random.normal(size=(32, 4)).round(3)
    Y = (X @ random.normal(size=(4, 3)) + random.normal(size=(32, 1)) > 0).astype(int)
    nodes = [(np.eye(4)[row] + random.normal(0, 0.7, (len(row), 4))).round(3) for row in STATES]
    tags = [TAGS[row] for row in STATES]
    steps = [(x, random.normal(size=(len(x) - 1, 2)).round(3)) for x in nodes]
    named = [[{"top": f"é{row.argmax()}", "size": row.max()} for row in x] for x in nodes]
    # The weights in a checkpoint leave out empty columns, and have rows for a kernel's padding.
    wide = scipy.sparse.csr_matrix((X.ravel(), np.arange(128) % 99 * 3, np.arange(0, 129, 4)))
    holes = [[None if i % 3 == 1 else tag for i, tag in enumerate(row)] for row in tags]
    return {
        "wide": (wide.sorted_indices(), Y),
        "uneven": ((nodes * 3)[:-1], (tags * 3)[:-1]),
        "table": (X, Y),
        "sparse": (scipy.sparse.csr_matrix(X * (abs(X) > 0.3)), Y),
        "frame": (pd.DataFrame(X, columns=list("pqrs")), pd.DataFrame(Y > 0, columns=list("abc"))),
        "rows": (np.concatenate(nodes), np.concatenate(tags)),
        "numbered_rows": (np.concatenate(nodes), np.concatenate(STATES)),
        "minus_one": (np.concatenate(nodes * 2), np.r_[np.concatenate(STATES), np.full(23, -1)]),
        "holes": (nodes, holes),
        "chains": (nodes, tags),
        "steps": (steps, tags),
        "named": (named, tags),
        "graphs": ([(x, EDGES[len(x)]) for x in nodes], STATES),
    }[form]


def models(release):
    """The form of data and the estimator, by the name of their files."""
    return {"0.1.0": _models_0_1, "0.2.0": _models_0_2}[release]()


def _models_0_1():
    table, chain = estimators.MultiLabelSSVM, estimators.ChainSSVM
    poly = features.Kernel("poly", degree=2, coef0=1.0)
    return {
        "dense": ("table", table()),
        "sparse": ("sparse", table(edges="tree", fit_intercept=False, solver=solvers.M3N())),
        "frame": ("frame", table(edges=[(0, 2)], solver=solvers.OneSlack(planes=20))),
        "kernel": ("sparse", table(kernel="rbf")),
        "nystroem": ("sparse", table(kernel=poly, feature_map=features.Nystroem(components=4))),
        "fourier": ("table", table(kernel="rbf", feature_map=features.Fourier(components=4))),
        "cross_validated": ("table", table(C=[1.0, 10.0], cv=2)),
        "objects": (
            "table",
            table(
                solver=solvers.CuttingPlane(batch_size=4),
                oracle=inference.Oracle("lbp", damping=0.2),
                decoder=inference.combine,
                loss=jssvm.Hamming(cost=[1, 2, 3], false_negative=2),
                random_state=np.random.RandomState(3),
            ),
        ),
        "relaxed": (
            "table",
            table(
                solver=solvers.Subgradient(epochs=2),
                oracle=inference.Oracle("relaxed"),
                decoder=inference.Oracle("exact"),
                tol=0.1,
            ),
        ),
        "chain": ("chains", chain(solver=solvers.FrankWolfe(rounds=4), symmetric=True)),
        "edge_features": ("steps", chain(forbidden={("O", "I-X"), (None, "I-X")})),
        "named": ("named", chain(forbidden="bio", loss="hamming_count")),
        "graph": ("graphs", estimators.GraphSSVM(C=10.0, classes=[0, 1, 2])),
        "multiclass": ("rows", estimators.MulticlassSVM()),
        "crf": ("chains", estimators.ChainCRF(C=10.0)),
        "perceptron": ("chains", estimators.ChainPerceptron(epochs=3)),
        "pipeline": ("table", make_pipeline(StandardScaler(), table())),
    }


def _models_0_2():
    table, chain, graph = estimators.MultiLabelSSVM, estimators.ChainSSVM, estimators.GraphSSVM
    poly, costs = features.Kernel("poly", degree=2, coef0=1.0), [[0, 1, 2], [1, 0, 1], [3, 1, 0]]
    return {
        "auto": ("frame", table(C="auto", edges="auto", scoring="f1_micro", probability=True)),
        "kernel": ("sparse", table(kernel="rbf", loss="f1", rescaling="slack")),
        "nystroem": ("table", table(kernel=poly, feature_map=features.Nystroem(components=4))),
        "fourier": ("table", table(kernel="rbf", feature_map=features.Fourier(components=4))),
        "objects": (
            "table",
            table(
                solver=solvers.CuttingPlane(batch_size=4),
                oracle=inference.Oracle("lbp", damping=0.2),
                decoder=inference.Oracle("greedy"),
                loss=jssvm.Hamming(cost=[1, 2, 3], false_negative=2),
            ),
        ),
        "own_oracle": ("table", table(oracle=own_code.without_edges, tol=0.1)),
        "chain": (
            "named",
            chain(C="auto", cv=KFold(2), probability=True, forbidden="bio", min_count=2),
        ),
        "hidden": ("holes", chain(C=10.0, hidden_states=2, tol=0.01)),
        "graph": (
            "graphs",
            graph(
                loss=jssvm.CostMatrix(costs), solver=solvers.OneSlack(planes=20), attractive=True
            ),
        ),
        "hidden_graph": ("graphs", graph(C=10.0, hidden_states=2, tol=0.01)),
        "multiclass": (
            "rows",
            estimators.MulticlassSVM(C="auto", class_weight="balanced", probability=True),
        ),
        "minus_one": ("minus_one", estimators.MulticlassSVM()),  # where −1 was a class
        "crf": ("chains", estimators.ChainCRF(C="auto", cv=2)),
        "perceptron": ("named", estimators.ChainPerceptron(epochs=3, min_count=2)),
        "structured": (
            "numbered_rows",
            estimators.StructuredSVM(own_code.Classes(), exact=True, C="auto"),
        ),
    }


def checkpoints(release):
    """The same, for fits that are stopped early and then resumed."""
    return {"0.1.0": _checkpoints_0_1, "0.2.0": _checkpoints_0_2}[release]()


def _checkpoints_0_1():
    table, hard = estimators.MultiLabelSSVM, {"C": 1000.0, "tol": 1e-4}
    fourier, nystroem = features.Fourier(components=4), features.Nystroem(components=4)
    return {
        "dense": ("table", table(**hard)),
        "sparse": ("sparse", table(**hard)),
        "kernel": ("table", table(kernel="rbf", **hard)),
        "fourier": ("table", table(kernel="rbf", feature_map=fourier, **hard)),
        "nystroem": ("table", table(kernel="rbf", feature_map=nystroem, **hard)),
        "chain": ("chains", estimators.ChainSSVM(**hard)),
        "wide": ("wide", table(**hard)),
        "padded_kernel": ("uneven", estimators.ChainSSVM(kernel="rbf", solver="m3n", tol=1e-4)),
        "crf": ("chains", estimators.ChainCRF(C=1000.0, tol=1e-5)),
        "graph_search": ("graphs", estimators.GraphSSVM(C=[1.0, 10.0], cv=2, tol=1e-4)),
        "cross_validated": ("table", table(C=[100.0, 1000.0], cv=2, tol=1e-4)),
    }


def _checkpoints_0_2():
    cases = {name: _checkpoints_0_1()[name] for name in ("dense", "chain", "kernel", "nystroem")}
    return cases | {
        "auto": ("table", estimators.MultiLabelSSVM(C="auto", probability=True, tol=1e-4)),
        "hidden": ("holes", estimators.ChainSSVM(C=10.0, hidden_states=2, tol=1e-4)),
    }


def plain(value):
    """Arrays, lists of them and records, as JSON would return them."""
    if scipy.sparse.issparse(value):
        return value.toarray().tolist()
    if hasattr(value, "best_C"):
        return {name: plain(getattr(value, name)) for name in ("Cs", "losses", "gaps", "best_C")}
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def answers(model, X):
    names = [name for name in dir(model) if re.fullmatch("[a-zC].*_", name)]
    shown = [name for name in names if name != "predictor_" and hasattr(model, name)]
    methods = {"labels": "predict", "margins": "decision_function", "chances": "predict_proba"}
    found = {key: plain(getattr(model, m)(X)) for key, m in methods.items() if hasattr(model, m)}
    return found | {"attributes": {name: plain(getattr(model, name)) for name in shown}}


def command(*arguments):
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8")) as output:
        assert cli.main(arguments) == 0
    output.seek(0)
    return output.read()


def public():
    """Every public class and function."""
    parts = [getattr(jssvm, name) for name in jssvm.__all__]
    parts += [getattr(part, name) for part in parts for name in getattr(part, "__all__", ())]
    return list(filter(callable, parts))


def write_json(path, entries):
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def pin_interface(folder):
    root = Path(jssvm.__file__).parents[1]
    homes = sorted({f"{value.__module__}:{value.__name__}" for value in public()})
    write_json(folder / "names.json", {"homes": homes})  # by which pickles name them
    # The interfaces on the page about the architecture are not promised.
    for page in {root / "README.md", *root.glob("docs/**/*.md")} - {root / "docs/architecture.md"}:
        text = page.read_text(encoding="utf-8")
        if blocks := re.findall(r"^```python\n(.*?)^```", text, re.M | re.S):
            (folder / f"examples/{page.stem}.txt").write_text("\n".join(blocks), encoding="utf-8")


def pin_models(folder):
    expected = {}
    for name, (form, model) in models(folder.name).items():
        X, y = data(form)
        expected[name] = answers(model.fit(X, y), X)
        (folder / f"models/{name}.pickle").write_bytes(pickle.dumps(model))
        if name not in PICKLED_ONLY:
            jssvm.save(model, folder / f"models/{name}.jssvm")
    write_json(folder / "models.json", expected)


def pin_commands(folder):
    table = np.hstack(data("table"))
    np.savetxt(folder / "commands/table.csv", table, "%g", ",", header="p,q,r,s,a,b,c", comments="")
    words = "Dogs B-N\nbark B-V\n\nThe B-N\ncat I-N\n. O\n\nCats B-N\nsleep B-V\n"
    (folder / "commands/words.conll").write_text(words)
    (folder / "commands/tickets.csv").write_text(TICKETS, encoding="utf-8")
    for name, more in {
        "table.csv": "--labels=a,b,c",
        "words.conll": "--features=token --forbidden=bio",
        "tickets.csv": "--text=body --tags=topics --impute=mean --probability --cv=2",
    }.items():
        path = folder / "commands" / name
        model = f"--model={path.with_suffix('.jssvm')}"
        command("train", f"--train={path}", model, *more.split())
        for suffix, flags in {".out": [], ".json": ["--scores", "--json"]}.items():
            output = command("predict", f"--data={path}", model, *flags)
            path.with_suffix(suffix).write_text(output, encoding="utf-8")


def pin_checkpoints(folder):
    expected = {}
    for name, (form, model) in checkpoints(folder.name).items():
        path, steps = folder / f"checkpoints/{name}.checkpoint", iter([False, True])
        path.unlink(missing_ok=True)
        model.fit(*data(form), checkpoint=path, callback=lambda _, steps=steps: next(steps))
        expected[name] = {"stopped_at": model.primal_, "cv_results": plain(model.cv_results_)}
        with tempfile.TemporaryDirectory() as scratch:
            (copy := Path(scratch, "copy")).write_bytes(path.read_bytes())
            model.fit(*data(form), checkpoint=copy)
        expected[name] |= {"primal": model.primal_, "dual": model.dual_}
    write_json(folder / "checkpoints.json", expected)


if __name__ == "__main__":
    target = Path(sys.argv[1], jssvm.__version__)
    for part in ("examples", "models", "commands", "checkpoints"):
        (target / part).mkdir(parents=True, exist_ok=True)
    for pin in (pin_interface, pin_models, pin_commands, pin_checkpoints):
        pin(target)
