"""Installs each peer from its registry into an environment of its own."""

import dataclasses
import functools
import importlib.metadata
import json
import shutil
import subprocess
import sys
from pathlib import Path

from absl import logging


class Unavailable(Exception):
    """A peer or a data set cannot be had. The message says why."""


@dataclasses.dataclass(frozen=True)
class Recipe:
    installs: tuple[str, ...]  # the arguments of each `pip install`, in order
    module: str  # a module that must import after the installation
    conda: str = ""  # packages from conda-forge, for a peer that needs another Python


@dataclasses.dataclass(frozen=True)
class Environment:
    python: Path
    versions: dict[str, str]


RECIPES = {
    "pystruct": Recipe(
        (
            "numpy==1.19.5 scipy==1.5.4 scikit-learn==0.19.2 cvxopt==1.3.1",
            "ad3==2.2.1 pystruct==0.3.2",
        ),
        "pystruct.learners",
        conda="python=3.6 pip wheel setuptools<58",
    ),
    "dlib": Recipe(("numpy scipy absl-py tqdm dlib-bin",), "dlib"),
    "crfsuite": Recipe(("numpy python-crfsuite",), "pycrfsuite"),
    "thinqpbo": Recipe(("numpy thinqpbo",), "thinqpbo"),
    "pymaxflow": Recipe(("numpy PyMaxflow",), "maxflow"),
    "toulbar2": Recipe(("numpy pytoulbar2>=1.4",), "pytoulbar2"),
    # PGMax declares TensorFlow, Sphinx and Jupyter, and uses none of them here.
    "pgmax": Recipe(
        (f"jax=={importlib.metadata.version('jax')} absl-py numba", "--no-deps pgmax==0.6.1"),
        "pgmax.infer",
    ),
}


def own() -> Environment:
    versions = {name: importlib.metadata.version(name) for name in ("jax", "numpy", "scipy")}
    return Environment(Path(sys.executable), {"python": sys.version.split()[0]} | versions)


@functools.cache
def peer(name: str, root: Path) -> Environment | str:
    """The peer's environment, which is installed if need be, or the reason why that failed."""
    recipe, folder = RECIPES[name], root / name
    receipt = folder / "receipt.json"
    kept = json.loads(receipt.read_text()) if receipt.exists() else {}
    if kept.get("recipe") != repr(recipe):
        logging.info("installing %s", name)
        try:
            kept = {"recipe": repr(recipe), "versions": _install(recipe, folder)}
        except Unavailable as reason:
            return f"{name} would not install: {reason}"
        receipt.write_text(json.dumps(kept))
    return Environment(folder / "bin" / "python", kept["versions"])


def _install(recipe: Recipe, folder: Path) -> dict[str, str]:
    shutil.rmtree(folder, ignore_errors=True)
    if not recipe.conda:
        _run(sys.executable, "-m", "venv", folder)
    elif conda := next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None):
        channel = "--override-channels", "--channel", "conda-forge"
        _run(conda, "create", "--yes", "--prefix", folder, *channel, *recipe.conda.split())
    else:
        raise Unavailable("it needs an old Python, and no micromamba, mamba or conda is on PATH")
    python = folder / "bin" / "python"
    for arguments in recipe.installs:
        _run(python, "-m", "pip", "install", "--prefer-binary", *arguments.split())
    _run(python, "-c", f"import {recipe.module}")
    named = {word.split("=")[0].rstrip(">") for word in " ".join(recipe.installs).split()}
    listed = json.loads(_run(python, "-m", "pip", "list", "--format=json"))
    return {"python": _run(python, "--version").split()[1]} | {
        package["name"]: package["version"] for package in listed if package["name"] in named
    }


def _run(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        logging.warning("%s", done.stderr)
        raise Unavailable(last_line(done.returncode, done.stderr))
    return done.stdout


def last_line(status: int, said: str) -> str:
    """The last line of a failed process's output, or its exit status if there is none."""
    lines = said.strip().splitlines() if status > 0 else []
    return lines[-1] if lines else f"exit status {status}"
