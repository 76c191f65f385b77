"""A whole experiment."""

from __future__ import annotations

import shutil
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from experiments.benchmarks.worker import Answer, Clock, Work


def table2(work: Work, clock: Clock, *, output: str, quick: bool) -> Answer:
    shutil.rmtree(Path(output) / "cells", ignore_errors=True)  # or the script would resume
    flags = "--workers=2", f"--output={output}", f"--quick={quick}"
    command = [sys.executable, "-m", "experiments.table2", *flags]
    subprocess.run(command, check=True)
    return dict
