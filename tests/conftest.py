import os

import pytest


@pytest.fixture(scope="session")
def data_folder():
    """The folder of real data sets. Tests never download, so without it they skip."""
    folder = os.environ.get("JSSVM_DATA")
    if not folder:
        pytest.skip("needs real data: set JSSVM_DATA to the folder that docs/data.md describes")
    return folder
