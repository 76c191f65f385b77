"""Turning users' data into the arrays that a model takes.

As with scikit-learn's `validate_data`, a function that takes the estimator and `reset=True` records
on it what the training data show, such as `n_features_in_`, and otherwise checks against that.
"""
