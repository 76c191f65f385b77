import dataclasses
import inspect
import json
import re
import zipfile
from pathlib import Path

import pytest

import jssvm
from jssvm.storage.schema import ESTIMATORS, VALUES, Record
from tests.released.fixtures import FOLDER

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


@pytest.mark.parametrize("file", sorted(FOLDER.glob("models/*.jssvm")), ids=lambda file: file.stem)
def test_a_released_model_is_written_again_as_the_release_wrote_it(file, tmp_path):
    def content(path):
        archive = zipfile.ZipFile(path)

        def inlined(part):
            return archive.read(f"{part['number']}.npy") if part.get("type") == "array" else part

        document = json.loads(archive.read("jssvm.json"), object_hook=inlined)
        if isinstance(forbidden := document["options"].get("forbidden"), dict):
            forbidden["items"].sort(key=str)  # a set has no order
        return document | {"written_by": None}

    jssvm.save(jssvm.load(file), tmp_path / "again")
    assert content(tmp_path / "again") == content(file)


def test_a_class_may_gain_fields(monkeypatch):
    grown = dataclasses.make_dataclass("Grown", ["old", ("new", bool, False), ("unlisted", int, 0)])
    monkeypatch.setattr(jssvm.models, "Grown", grown, raising=False)
    record = Record("models:Grown", "old", optional="new")
    for value, parts in [(grown(1), {"old": 1}), (grown(1, True), {"old": 1, "new": True})]:
        assert record.parts(value) == parts and record.build(parts) == value
    with pytest.raises(ValueError, match="no key for unlisted"):
        record.parts(grown(1, unlisted=2))
