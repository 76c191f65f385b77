import os
import tempfile

import jax
import pytest


def pytest_addoption(parser):
    parser.addoption("--optimised", action="store_true", help="compile as users' programs do")


def pytest_configure(config):
    # Workers and commands share one cache for this run, and leave the user's own alone.
    if jax.config.jax_compilation_cache_dir is None:
        folder = tempfile.TemporaryDirectory()
        config.add_cleanup(folder.cleanup)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = folder.name
        jax.config.update("jax_compilation_cache_dir", folder.name)
    # Most of the tests' time is compilation. XLA's older code generator halves it. The lowest
    # level of optimisation saves more, and the quick tests' problems are so small as to need none.
    flags = ["--xla_cpu_use_fusion_emitters=false"] if jax.__version_info__ < (0, 11) else []
    level = 0 if config.getoption("markexpr") == "not slow" else 1
    flags.append(f"--xla_backend_optimization_level={level}")
    if not config.getoption("optimised"):
        os.environ.setdefault("XLA_FLAGS", " ".join(flags))


@pytest.fixture(scope="session")
def data_folder():
    """The folder of real data sets. Tests never download, so without it they skip."""
    folder = os.environ.get("JSSVM_DATA")
    if not folder:
        pytest.skip("needs real data: set JSSVM_DATA to the folder that docs/data.md describes")
    return folder
