import copy

import numpy as np
import pytest
from matplotlib.figure import Figure

from jssvm import plots
from jssvm.estimators import ChainSSVM, MultiLabelSSVM
from jssvm.selection import CrossValidation
from tests.estimators.samples import fitted


@pytest.fixture
def ax():
    return Figure().subplots()


def test_convergence_draws_both_bounds_at_every_step(ax):
    model = fitted(ChainSSVM)
    upper, lower = plots.convergence(model, ax=ax).lines
    assert np.array_equal(upper.get_ydata(), model.history_["primal"])
    assert np.array_equal(lower.get_ydata(), model.history_["dual"])


def test_convergence_draws_the_estimate_where_nothing_is_proved(ax):
    model = copy.copy(fitted(ChainSSVM))
    model.history_ = model.history_ | {"primal": model.history_["primal"] * np.inf}
    upper, lower = plots.convergence(model, ax=ax).lines
    assert "estimate" in upper.get_label() and upper.get_ydata()[-1] == model.estimate_
    assert lower.get_ydata()[-1] == model.dual_


def test_transitions_run_from_rows_to_columns(ax):
    model = fitted(ChainSSVM)
    plots.interactions(model, ax=ax)
    assert np.array_equal(ax.images[0].get_array(), model.transition_)
    assert [text.get_text() for text in ax.get_yticklabels()] == ["B-X", "I-X", "O"]
    assert ax.get_ylabel() == "from"


def test_label_names_are_not_read_as_formulas(ax, tmp_path):
    model = copy.copy(fitted(MultiLabelSSVM))
    model.label_names_ = ["$a_$", "b", "c"]
    plots.interactions(model, ax=ax).figure.savefig(tmp_path / "picture.png")
    assert np.array_equal(ax.images[0].get_array(), model.edge_coef_ + model.edge_coef_.T)


def test_cross_validation_marks_the_chosen_C(ax):
    losses = np.array([[0.3, 0.1, 0.2], [0.5, 0.1, 0.4]])
    plots.cross_validation(CrossValidation(np.array([1, 10, 100]), losses, 0 * losses), ax=ax)
    assert list(ax.lines[0].get_ydata()) == pytest.approx([0.4, 0.1, 0.3])
    assert ax.lines[-1].get_xdata()[0] == 10
    # With two folds, one standard error either side of the mean reaches each fold's loss.
    np.testing.assert_allclose(np.array(ax.collections[0].get_segments())[:, :, 1], losses.T)


@pytest.mark.parametrize("draw", [plots.convergence, plots.interactions, plots.cross_validation])
def test_an_unfitted_estimator_has_nothing_to_draw(draw):
    with pytest.raises(ValueError, match="needs .*fitted"):
        draw(MultiLabelSSVM(C=100.0))
