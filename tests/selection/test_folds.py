"""`cross_validate` and the estimators hold out the same folds, and search them alike."""

import numpy as np
import pytest

import jssvm
from jssvm.estimators import MultiLabelSSVM
from jssvm.selection import folds, search
from tests.estimators.samples import table


def test_cross_validate_finds_what_an_estimator_does():
    (X, Y), Cs = table(), [1.0, 10.0]
    own = MultiLabelSSVM(C=Cs, cv=3, random_state=0).fit(X, Y).cv_results_
    problem = jssvm.Problem(jssvm.models.MultiLabel(3), X, Y, intercept=True)
    seed = np.random.RandomState(0).randint(2**31)
    found = jssvm.cross_validate(
        problem, Cs=Cs, folds=3, tol=search.LOOSE_TOL, max_iter=60, seed=seed
    )
    assert found.losses == pytest.approx(own.losses) and found.gaps == pytest.approx(own.gaps)


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_class_is_in_every_fold(seed):
    labels = np.repeat([0, 1, -1], [40, 4, 2])
    present = folds.classes_present(labels, np.ones(46, int), binary=False)
    splits = folds.splits(4, labels >= 0, folds.stratified_order(present, seed))
    assert [np.bincount(labels[held]).tolist() for _, held in splits] == [[10, 1]] * 4
