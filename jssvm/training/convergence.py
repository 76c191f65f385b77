"""The warning for an unfinished fit. It has its own module as scikit-learn is slow to import."""

import sklearn.exceptions


class ConvergenceWarning(sklearn.exceptions.ConvergenceWarning):
    """Warns that a fit ended before its duality gap reached the tolerance.

    It is a subclass of scikit-learn's `ConvergenceWarning`, so a filter for that class covers it.
    """
