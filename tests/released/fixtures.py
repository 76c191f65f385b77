"""What pin.py wrote with each release."""

import json
import pickle
import warnings
from pathlib import Path

from sklearn.exceptions import InconsistentVersionWarning

import jssvm
from tests.released import own_code

ROOT = Path(__file__).parent


def stored(pattern):
    """The matching files of every release."""
    return sorted(ROOT.glob(f"[0-9]*/{pattern}"))


def short_name(path):
    return f"{path.parents[1].name}-{path.name}"


def recorded(path):
    """What the release answered for a stored model or checkpoint."""
    return json.loads(path.parent.with_suffix(".json").read_text(encoding="utf-8"))[path.stem]


def opened(path):
    if path.suffix == ".jssvm":
        return jssvm.load(path, model=own_code.Classes() if path.stem == "structured" else None)
    with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
        return pickle.loads(path.read_bytes())
