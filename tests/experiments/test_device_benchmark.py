"""`experiments.benchmarks.device`. A mock of its child processes stands in for an accelerator."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from experiments.benchmarks import device, runner
from experiments.benchmarks.runner import ROOT, Failed, Runner

GPU = "Mock GPU"
BOUNDS = {"dual": 9.0, "primal": 10.0, "status": "converged"}


@pytest.fixture
def measure(tmp_path, monkeypatch):
    """Measures only the sweep, with no named data set at hand."""
    monkeypatch.setenv("JSSVM_DATA", str(tmp_path))
    monkeypatch.setattr(device, "MEASURED", device.MEASURED[:1])
    return lambda: device.measure(Runner(tmp_path, quick=True), device.Deadline(1000))


@pytest.fixture
def machine(monkeypatch):
    """Replaces every child process, and lists the devices on which the fits ran."""

    def mock(default=GPU, tests_pass=True, **on_gpu):
        used = []

        def run_process(command, variables, timeout):
            kind = "cpu" if variables.get("JAX_PLATFORMS") == "cpu" else default
            if "-c" in command:
                return f"{'gpu' if kind == GPU else 'cpu'} {kind}\n"
            if "pytest" in command:
                assert kind == default
                if not tests_pass:
                    raise Failed("1 failed")
                return ".\n1 passed\n"
            used.append(kind)
            seconds = 1.0 if kind == GPU else 3.0
            found = {"warm": [seconds], "cold": [seconds + 1], "capped": False, "answer": BOUNDS}
            found |= {"device": kind} | (on_gpu if kind == GPU else {})
            Path(command[-1]).write_text(json.dumps(found))
            return ""

        monkeypatch.delenv("JAX_PLATFORMS", raising=False)
        for module in (device, runner):
            monkeypatch.setattr(module, "run_process", run_process)
        return used

    return mock


def test_an_accelerator_is_measured_beside_the_cpu(machine, measure):
    used = machine()
    table, passed = measure()
    assert passed and used == [GPU, "cpu"]
    assert f"| Work | {GPU}, warm | {GPU}, cold | CPU, warm | CPU, cold | Check |" in table
    assert f"| Tests on {GPU} |  |  |  |  | 1 passed |" in table
    assert "generated data**, `synth-1200`) | 1 s | 2 s | 3 s | 4 s | agrees with CPU |" in table


def test_a_cpu_alone_is_measured_once(machine, measure):
    used = machine(default="cpu")
    table, passed = measure()
    assert passed and used == ["cpu"] and "| Work | CPU, warm | CPU, cold | Check |" in table


@pytest.mark.parametrize(
    ("fault", "shown"),
    [
        ({"tests_pass": False}, "**1 failed**"),
        ({"answer": BOUNDS | {"dual": 10.1, "primal": 11.0}}, "**differs from CPU"),
        ({"answer": BOUNDS | {"dual": float("nan")}}, "**differs from CPU"),
        ({"answer": BOUNDS | {"status": "max_iter"}}, f"**{GPU}: did not converge**"),
        ({"device": "cpu"}, f"**{GPU}: ran on cpu**"),
    ],
)
def test_a_fault_fails_the_run_and_is_shown(fault, shown, machine, measure):
    machine(**fault)
    table, passed = measure()
    assert not passed and shown in table


def test_the_deadline_kills_a_process_and_starts_no_more():
    deadline = device.Deadline(1.0)
    jobs = [
        deadline.run(lambda: device._python("-c", "import time; time.sleep(60)")) for _ in "abc"
    ]
    assert jobs == [{"failed": "out of time"}] * 3 and time.monotonic() < deadline.began + 30
    assert deadline.run(pytest.fail) == {"failed": "out of time"}


@pytest.mark.slow
def test_the_parent_starts_no_backend_and_its_tests_exist(tmp_path):
    """Starting JAX's backend raises an error under this JAX_PLATFORMS."""
    code = (
        "import pathlib, sys; from experiments.benchmarks.device import *\n"
        "for row in MEASURED:\n"
        "    works.work_file(STAND_INS.get(row.work, row.work), pathlib.Path(sys.argv[1]), True)"
    )
    variables = os.environ | {"JAX_PLATFORMS": "absent"}
    subprocess.run([sys.executable, "-c", code, tmp_path], cwd=ROOT, env=variables, check=True)
    listed = device._python("-m", "pytest", "-q", "--collect-only", *device.TESTS)["answer"]
    assert listed.startswith(f"{len(device.TESTS)} tests collected")


@pytest.mark.slow
def test_the_sweep_and_a_test_run_on_this_machine(measure):
    table, passed = measure()
    assert passed and "| 1 passed in " in table and "`jit(vmap(fit))`" in table
