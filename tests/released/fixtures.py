"""What pin.py wrote with the release."""

import json
import pickle
import warnings
from pathlib import Path

from sklearn.exceptions import InconsistentVersionWarning

import jssvm

FOLDER = Path(__file__).parent / "0.1.0"


def recorded(name):
    return json.loads((FOLDER / f"{name}.json").read_text(encoding="utf-8"))


def opened(file):
    path = FOLDER / "models" / file
    if path.suffix == ".jssvm":
        return jssvm.load(path)
    with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
        return pickle.loads(path.read_bytes())
