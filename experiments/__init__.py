"""The experiments, in a folder for each paper and each kind of work.

A script also runs without its folder's name: `python -m experiments.table2`.
"""

from pathlib import Path

_FOLDERS = (
    "finley_joachims",
    "taskar_guestrin_koller",
    "applications",
    "own_models",
    "own_structures",
)
__path__ += [str(Path(__file__).parent / folder) for folder in _FOLDERS]
