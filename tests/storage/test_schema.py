import dataclasses
import inspect
import re
from pathlib import Path

import pytest

import jssvm
from jssvm.storage.schema import ESTIMATORS, VALUES, Record

RECORDS = VALUES | ESTIMATORS


def test_every_estimator_and_argument_has_its_place():
    assert set(ESTIMATORS) == set(jssvm.estimators.__all__)
    for name, record in RECORDS.items():
        listed = f"{record.keys} {record.optional} {record.unsaved}".split()
        assert set(inspect.signature(record.kind).parameters) <= set(listed), name


def test_an_old_pickle_finds_the_default_of_each_later_argument():
    """It lacks the attribute, so the class must have it."""
    for record in RECORDS.values():
        for name, parameter in inspect.signature(record.kind).parameters.items():
            if name in record.optional.split():
                assert getattr(record.kind, name) == parameter.default


def test_the_manual_lists_the_same_keys():
    manual = (Path(__file__).parents[2] / "docs/saved-models.md").read_text(encoding="utf-8")
    for name, record in VALUES.items():
        (row,) = re.findall(rf"^\|[^|]*`{name}`[^|]*\|(.*)", manual, re.M)
        assert re.findall(r"`(\w+)`", row) == f"{record.keys} {record.optional}".split()


def test_a_class_may_gain_fields(monkeypatch):
    grown = dataclasses.make_dataclass("Grown", ["old", ("new", bool, False)])
    monkeypatch.setattr(jssvm.models, "Grown", grown, raising=False)
    record = Record("models:Grown", "old", optional="new")
    assert record.parts(grown(1)) == {"old": 1, "new": False}
    assert record.build({"old": 1}) == grown(1)
    assert record.build({"old": 1, "new": True}) == grown(1, True)
    with pytest.raises(ValueError, match="no key for new"):
        Record("models:Grown", "old").parts(grown(1))
