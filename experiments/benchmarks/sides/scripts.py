"""A whole experiment, run as its own script."""

from __future__ import annotations

import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from experiments.benchmarks.worker import Answer, Clock, Work


def table2(work: Work, clock: Clock, *, output: str, quick: bool) -> Answer:
    """Runs the script of the checkout whose package this side would import."""
    package = importlib.util.find_spec("jssvm")
    assert package and package.origin
    shutil.rmtree(Path(output) / "cells", ignore_errors=True)  # or the script would resume
    flags = "--workers=2", f"--output={output}", f"--quick={quick}"
    command = [sys.executable, "-m", "experiments.table2", *flags]
    # With `-m`, the working folder comes first on the path, for the script and for the package.
    subprocess.run(command, cwd=Path(package.origin).parents[1], check=True)
    return dict
