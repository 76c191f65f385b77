"""The command in processes of its own: start-up, kills, several hosts and installation."""

import contextlib
import functools
import json
import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import pytest

import jssvm
from jssvm.estimators import ChainSSVM, MultiLabelSSVM
from tests.estimators.samples import table

ROOT = Path(__file__).parents[2]
JSSVM = [sys.executable, "-m", "jssvm"]
TRAIN = ["train", "--train=train.csv", "--labels=a,b,=c", "--C=100", "--tol=0.001", "--json"]
TRAIN += ["--edges=tree"]  # in every test, so that they share compiled programs
ENDLESS = ["--tol=0", "--max_iter=1000000000", "--checkpoint=progress"]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


def run(*command, **settings):
    done = subprocess.run(command, timeout=600, **PIPES, **settings)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@contextlib.contextmanager
def started(*flag_lists):
    processes = [subprocess.Popen([*JSSVM, *flags], **PIPES) for flags in flag_lists]
    try:
        yield processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


def two_hosts(*flags):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        shared = [*flags, f"--coordinator=127.0.0.1:{probe.getsockname()[1]}", "--processes=2"]
    return started([*shared, "--process_id=0"], [*shared, "--process_id=1"])


def finished(processes):
    """Process 0's results and warnings, once all have ended well."""
    outputs = [process.communicate(timeout=300) for process in processes]
    assert [process.returncode for process in processes] == [0, 0], outputs
    assert outputs[1][0] == ""
    return json.loads(outputs[0][0]), outputs[0][1]


def wait_for(name, process, newer_than=0):
    deadline = time.monotonic() + 300
    while not (Path(name).exists() and Path(name).stat().st_mtime_ns > newer_than):
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.05)


@functools.cache
def whole_fit():
    return MultiLabelSSVM(edges="tree", C=100.0, tol=1e-3).fit(*table())


def assert_optimal(results, model):
    assert results["status"] == "converged"
    assert results["dual"] <= model.primal_ and model.dual_ <= results["primal"]


@pytest.mark.parametrize("command", ["train", "predict", "evaluate", "inspect"])
def test_help_is_short_and_imports_nothing_heavy(command):
    done = run(sys.executable, "-X", "importtime", "-m", "jssvm", command, "--help")
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "absl.flags" in imported and not imported & {"jax", "numpy", "sklearn"}
    assert "--model=PATH" in done.stdout and len(done.stdout.splitlines()) < 45


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="moves the cache through XDG_CACHE_HOME")
def test_compiled_programs_are_kept_where_they_can_be(folder):
    jssvm.save(whole_fit(), "m")
    Path("new.svm").write_text("0 1:1 4:2\n")
    plain = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    for cache in ("cache", "train.csv"):
        environment = plain | {"XDG_CACHE_HOME": str(folder / cache), "JAX_PLATFORMS": "cpu"}
        assert run(*JSSVM, "predict", "--model=m", "--data=new.svm", env=environment).stderr == ""
    assert list(folder.glob("cache/jssvm/compiled/*"))


@pytest.mark.slow
def test_a_killed_fit_resumes(jssvm_command):
    with started([*TRAIN, *ENDLESS, "--model=m"]) as (process,):
        wait_for("progress", process)
    assert not Path("m").exists()
    _, out, err = jssvm_command(" ".join([*TRAIN, "--checkpoint=progress"]))
    assert_optimal(json.loads(out), whole_fit())
    assert err == "" and json.loads(out)["steps"] < whole_fit().n_iter_


@pytest.mark.slow
def test_two_hosts_end_together_after_sigterm_or_a_death_and_resume(jssvm_command):
    flags = [*TRAIN, "--model=m"]
    with two_hosts(*flags, *ENDLESS) as (first, second):
        wait_for("progress", first)
        wait_for("progress.1", second)
        second.kill()
        _, err = first.communicate(timeout=120)
    assert first.returncode != 0 and "Traceback" not in err and not Path("m").exists()

    written = Path("progress.1").stat().st_mtime_ns
    with two_hosts(*flags, *ENDLESS) as (first, second):
        wait_for("progress.1", second, newer_than=written)
        second.terminate()
        errors = [process.communicate(timeout=120)[1] for process in (first, second)]
    assert [first.returncode, second.returncode] == [143, 143] and not Path("m").exists()
    assert all("terminated" in err and "Traceback" not in err for err in errors)
    assert "weights alone" not in errors[0]

    with two_hosts(*flags, "--checkpoint=progress", "--test=train.csv") as processes:
        results, err = finished(processes)
    assert_optimal(results, whole_fit())
    assert "weights alone" not in err and results["examples"] == 32
    assert jssvm.load("m").edges_.tolist() == whole_fit().edges_.tolist()

    _, out, err = jssvm_command(" ".join([*flags, "--checkpoint=progress"]))
    assert_optimal(json.loads(out), whole_fit())
    assert "weights alone" in err


@pytest.mark.slow
def test_hosts_agree_on_classes_and_features_that_only_one_has(folder):
    sentences = ["Dogs B-N\nbark B-V", "The B-N\ncat I-N\n. O", "Cats B-N\nsleep B-V"]
    Path("tags.conll").write_text("\n\n".join(sentences))
    data = jssvm.datasets.read("tags.conll", features="auto")
    whole = ChainSSVM(C=0.1, tol=1e-3).fit(data.X, data.Y)
    flags = "--train=tags.conll", "--C=0.1", "--tol=0.001", "--model=m", "--json"
    with two_hosts("train", *flags) as processes:
        assert_optimal(finished(processes)[0], whole)
    model = jssvm.load("m")
    assert model.vocabulary_ == whole.vocabulary_ and model.score(data.X, data.Y) == 1


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout(source, folder):
    """The new environment borrows this one's dependencies; pip fetches only the build backend."""
    copy, python = folder / "source", folder / "env/bin/python"
    shutil.copytree(ROOT / "jssvm", copy / "jssvm", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, copy)
    pip = [sys.executable, "-m", "pip"]
    if source == "wheel":
        run(*pip, "wheel", "--no-deps", "--wheel-dir=dist", copy)
        (package,) = folder.glob("dist/*.whl")
    else:
        git = ["git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.org"]
        for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Add the source"]):
            run(*git, *step)
        package = f"git+{copy.as_uri()}"
    run(sys.executable, "-m", "venv", "--without-pip", "env")
    run(*pip, "--python", python, "install", "--no-deps", package)
    shutil.rmtree(copy)
    (site,) = folder.glob("env/lib/*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    settings = {"env": os.environ | {"PYTHONPATH": ""}}
    assert str(site) in run(python, "-c", "import jssvm; print(jssvm)", **settings).stdout
    command = folder / "env/bin/jssvm"
    assert_optimal(json.loads(run(command, *TRAIN, "--model=m", **settings).stdout), whole_fit())
    assert jssvm.load("m").predict(table()[0]).tolist() == whole_fit().predict(table()[0]).tolist()
    installed = {path.relative_to(site) for path in site.glob("jssvm/**/*.py")}
    assert installed == {path.relative_to(ROOT) for path in ROOT.glob("jssvm/**/*.py")}
