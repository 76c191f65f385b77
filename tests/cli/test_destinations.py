"""Training loses no file: neither a stranger's, nor a finished model after Ctrl-C."""

import copy
import io
import json
import zipfile
from pathlib import Path

import pytest

import jssvm
from jssvm.estimators import ChainSSVM, MultiLabelSSVM
from tests.estimators.samples import fitted, table

TRAIN = "train --train=train.csv --labels=a,b,=c --C=10 --tol=0.001 --json"


def zipped(name, content):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr(name, content)
    return stream.getvalue()


FOREIGN = {
    "table": b"a,b\n1,2\n",
    "newline": b"\n",
    "archive": zipped("sheet.xml", "<sheet/>"),
    "archive with a like name": zipped("jssvm.json", "[1, 2]"),
}


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.fixture
def ctrl_c(monkeypatch):
    """Presses it after the first step of every fit."""
    fit = MultiLabelSSVM.fit

    def press(solution):
        raise KeyboardInterrupt

    monkeypatch.setattr(MultiLabelSSVM, "fit", lambda *a, **k: fit(*a, **k, callback=press))


@pytest.mark.parametrize("content", FOREIGN.values(), ids=FOREIGN)
@pytest.mark.parametrize("flag", ["model", "checkpoint", "plot"])
def test_a_foreign_file_is_refused_before_training(flag, content, jssvm_command):
    Path("other.png").write_bytes(content)
    before = files()
    status, out, err = jssvm_command(f"{TRAIN} --{flag}=other.png")
    assert (status, out) == (1, "") and f"not a jssvm {flag}" in err
    assert files() == before


def test_save_keeps_a_checkpoint_and_the_file_behind_a_link(folder):
    model = MultiLabelSSVM(C=10.0, tol=1e-3).fit(*table(), checkpoint="progress")
    Path("link").symlink_to("train.csv")
    before = files()
    for path in ("progress", "link", "train.csv"):
        with pytest.raises(FileExistsError, match=f"cannot write {path}: .* not a jssvm model"):
            jssvm.save(model, path)
    assert files() == before


@pytest.mark.parametrize(
    "plot", ["p.svg", *(pytest.param(name, marks=pytest.mark.slow) for name in ("p.png", "p.PDF"))]
)
def test_empty_files_and_our_own_are_replaced(plot, jssvm_command):
    for name in ("m", "progress", plot):
        Path(name).touch()
    for tol in (0.1, 0.01):
        line = f"{TRAIN} --model=m --checkpoint=progress --plot={plot} --tol={tol}"
        assert jssvm_command(line)[0] == 0 and jssvm.load("m").tol == tol
    assert files().keys() == {"train.csv", "m", "progress", plot}
    assert zipfile.is_zipfile("progress")
    assert plot[2:].lower().encode() in files()[plot][:300].lower()  # each format names itself


def test_ctrl_c_saves_beside_a_finished_model_and_its_plot(jssvm_command, request):
    line = f"{TRAIN} --model=m.jssvm --plot=p.svg"
    assert jssvm_command(line)[0] == 0
    before = files()
    request.getfixturevalue("ctrl_c")
    status, out, err = jssvm_command(f"{line} --tol=0")
    assert status == 130 and "m.interrupted.jssvm" in err
    results = json.loads(out)
    assert (results["model"], results["plot"]) == ("m.interrupted.jssvm", "p.interrupted.svg")
    assert jssvm.load("m.interrupted.jssvm").status_ == "interrupted"
    assert before.items() < files().items()


def test_save_replaces_an_interrupted_model_but_no_finished_one_with_another(folder):
    unfinished = copy.copy(fitted(MultiLabelSSVM))
    unfinished.status_ = "interrupted"
    for model in (unfinished, unfinished, fitted(ChainSSVM)):
        assert jssvm.save(model, "m") == Path("m")
    Path("m.interrupted").write_text("notes")
    before = files()
    for name in ("m.interrupted-2", "m.interrupted-3"):
        with pytest.warns(UserWarning, match=f"m holds a finished model, .* saved as {name}"):
            assert jssvm.save(unfinished, "m") == Path(name)
    assert before.items() < files().items()
