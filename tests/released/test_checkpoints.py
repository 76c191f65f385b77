"""A fit that the release left unfinished goes on from its checkpoint."""

import shutil

import pytest

from tests.released import pin
from tests.released.fixtures import FOLDER, recorded

EXPECTED = recorded("checkpoints")
QUICK = ("dense", "cross_validated")


@pytest.mark.filterwarnings("ignore:.*weights alone")
@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in EXPECTED],
)
def test_it_resumes_and_reaches_the_same_optimum(name, tmp_path):
    (form, model), expected = pin.checkpoints()[name], EXPECTED[name]
    path = shutil.copy(FOLDER / f"checkpoints/{name}.checkpoint", tmp_path)
    model.set_params(tol=1e-3).fit(*pin.data(form), checkpoint=path)
    assert model.status_ == "converged"
    assert model.dual_ <= expected["primal"] * (1 + 1e-5)
    assert expected["dual"] <= model.primal_ * (1 + 1e-5)
    # Equal to the last digit, gaps included, only if it was read and not run again.
    assert pin.plain(model.cv_results_) == expected["cv_results"]
    assert model.history_["primal"][0] <= expected["stopped_at"] * (1 + 1e-4)
