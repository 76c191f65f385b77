import os

import jax
import pytest


def pytest_configure(config):
    # Commands and examples that run in this process must not fill the user's own cache.
    if jax.config.jax_compilation_cache_dir is None:
        jax.config.update("jax_enable_compilation_cache", False)
    # The quick tests run tiny problems, so nearly all their time is compilation. Unoptimised code
    # compiles up to four times faster. The slow tests run the optimised code that users get.
    if config.getoption("markexpr") == "not slow":
        flags = ["--xla_backend_optimization_level=0"]
        if jax.__version_info__ < (0, 11):
            flags.append("--xla_cpu_use_fusion_emitters=false")
        os.environ.setdefault("XLA_FLAGS", " ".join(flags))


@pytest.fixture(scope="session")
def data_folder():
    """The folder of real data sets. Tests never download, so without it they skip."""
    folder = os.environ.get("JSSVM_DATA")
    if not folder:
        pytest.skip("needs real data: set JSSVM_DATA to the folder that docs/data.md describes")
    return folder
