"""The warning of an unfinished fit, apart because scikit-learn is slow to import."""

import sklearn.exceptions


class ConvergenceWarning(sklearn.exceptions.ConvergenceWarning):
    """A fit ended before its gap reached the tolerance."""
