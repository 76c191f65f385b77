"""What is chosen on held-out examples: C, edges, offsets to the scores, and a calibration.

`folds` splits the examples and `search` fits them. `cross_validation` runs that search for a
`Problem`, and `selector` for an estimator.
"""

from jssvm.selection.cross_validation import cross_validate
from jssvm.selection.search import PAPER_CS, CrossValidation

__all__ = ["PAPER_CS", "CrossValidation", "cross_validate"]
