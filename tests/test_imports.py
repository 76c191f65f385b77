"""Imports point one way, and are lazy."""

import ast
import subprocess
import sys
from pathlib import Path

import jssvm

# A module may import from the rows above its own.
LAYERS = [
    ["runtime", "labels"],
    ["structures", "features"],
    ["inference", "models"],
    ["choice"],
    ["losses"],
    ["prediction"],
    ["problems"],
    ["solvers"],
    ["training"],
    ["selection"],
    ["storage"],
    ["estimators"],
    ["theory", "datasets", "plots"],
    ["cli"],
    ["__init__", "__main__"],
]
RANK = {name: rank for rank, layer in enumerate(LAYERS) for name in layer}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_imports_point_one_way():
    root, wrong = Path(jssvm.__file__).parent, []
    for path in root.rglob("*.py"):
        own = path.relative_to(root).parts[0].removesuffix(".py")
        for name in imported(path):
            package, _, rest = name.partition(".")
            other = rest.partition(".")[0]
            if package == "jssvm" and other in RANK and other != own and RANK[other] >= RANK[own]:
                wrong.append(f"{path.relative_to(root)} imports {name}")
            if package == "jaxopt" and path.name not in ("kernels.py", "gradients.py"):
                wrong.append(f"{path.relative_to(root)} imports jaxopt")
    assert wrong == []


def test_importing_is_lazy_and_sets_no_option():
    code = """
import sys, jssvm
assert "jax" not in sys.modules
import jax
before = dict(jax.config.values)
import jssvm.inference
assert "scipy.sparse" not in sys.modules
jssvm.solve, jssvm.datasets
assert not {"jaxopt", "sklearn", "pandas", "matplotlib"} & set(sys.modules)
jssvm.estimators
assert not {f"sklearn.{name}" for name in ("cluster", "metrics")} & set(sys.modules)
assert before.items() <= jax.config.values.items()
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_reading_a_token_file_imports_neither_jax_nor_scikit_learn(tmp_path):
    path = tmp_path / "names.conll"
    path.write_text("Ada B-PER\nwrote O\n\nShe O\nleft O\n", encoding="utf-8")
    code = """
import sys, jssvm.datasets, jssvm.labels.tag_schemes
assert len(jssvm.datasets.read(sys.argv[1]).Y) == 2
assert not {"jax", "sklearn"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code, path], check=True)
