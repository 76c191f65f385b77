"""A fit that a release left unfinished goes on from its checkpoint."""

import shutil

import pytest

from tests.released import pin
from tests.released.fixtures import recorded, short_name, stored

QUICK = ("0.1.0-cross_validated.checkpoint", "0.2.0-dense.checkpoint")


@pytest.mark.filterwarnings("ignore:.*weights alone")
@pytest.mark.parametrize(
    "file",
    [
        pytest.param(file, marks=() if short_name(file) in QUICK else pytest.mark.slow)
        for file in stored("checkpoints/*")
    ],
    ids=short_name,
)
def test_it_resumes_and_reaches_the_same_optimum(file, tmp_path):
    (form, model), expected = pin.checkpoints(file.parents[1].name)[file.stem], recorded(file)
    path = shutil.copy(file, tmp_path)
    model.set_params(tol=1e-3).fit(*pin.data(form), checkpoint=path)
    if form == "holes":  # not convex, so there is no one optimum to reach
        assert model.status_ == "stationary"
    else:
        assert model.status_ == "converged"
        assert model.dual_ <= expected["primal"] * (1 + 1e-5)
        assert expected["dual"] <= model.primal_ * (1 + 1e-5)
    # Equal to the last digit, gaps included, only if it was read and not run again.
    assert pin.plain(model.cv_results_) == expected["cv_results"]
    assert model.history_["primal"][0] <= expected["stopped_at"] * (1 + 1e-4)
