"""The pairwise problems of the UAI competitions, whose optima are known."""

import json
from pathlib import Path

import pytest

from jssvm.datasets import read_uai
from jssvm.inference import branch_and_bound, relaxed
from jssvm.structures import pairwise_mrf

pytestmark = pytest.mark.slow


def load(data_folder, name):
    folder, file = Path(data_folder) / "uai", f"{name}.uai.gz"
    optima = {
        row["file"]: row["log_score"] for row in json.loads((folder / "optima.json").read_text())
    }
    return pairwise_mrf(*read_uai(folder / file)), optima[file]


@pytest.mark.parametrize(
    ("name", "tight"),
    [
        ("DBN_11", False),
        ("Grids_11", False),
        ("Grids_12", False),
        ("Segmentation_11", True),
        ("Segmentation_12", True),
        ("pdb1i24", True),
    ],
)
def test_relaxed_brackets_the_optimum(data_folder, name, tight):
    mrf, optimum = load(data_folder, name)
    out = relaxed(mrf)
    reached, rounding = float(mrf.score(out.labels)), 1e-5 * abs(optimum)
    print(f"{name}: optimum {optimum:.2f}, labelling {reached:.2f}, bound {out.bound:.2f}")
    assert -float("inf") < reached <= optimum + rounding
    assert optimum - rounding <= out.bound < float("inf")
    assert not tight or out.bound - reached < 1e-3 * abs(optimum)


@pytest.mark.parametrize(
    "name", ["DBN_11", "Grids_11", "Grids_12", "Segmentation_11", "Segmentation_12"]
)
def test_branch_and_bound_proves_the_optimum(data_folder, name):
    mrf, optimum = load(data_folder, name)
    out = branch_and_bound(mrf)
    rounding = 1e-5 * abs(optimum)
    print(f"{name}: optimum {optimum:.2f}, labelling {out.score:.2f}, bound {out.bound:.2f}")
    assert out.bound == out.score and abs(out.score - optimum) <= rounding
