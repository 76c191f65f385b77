import os
from unittest import mock

import numpy as np
import pytest

from jssvm.cli import main
from tests.estimators.samples import table


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, with a table in train.csv whose labels are a, b and =c."""
    monkeypatch.chdir(tmp_path)
    np.savetxt("train.csv", np.hstack(table()), "%g", ",", header="p,q,r,s,a,b,=c", comments="")
    return tmp_path


@pytest.fixture
def jssvm_command(folder, capsys):
    """Runs a command line in this process. Returns its status, output and errors."""

    def run(line):
        with mock.patch.dict(os.environ):
            return main(line.split()), *capsys.readouterr()

    return run
