"""Label columns that hold classes, and not just on and off."""

import json

import pytest

from jssvm.datasets import read

TICKETS = "size,queue,code,urgent\n1,Billing,007,yes\n2,outage,12,no\n3,billing,007,no\n"
LABELS = "queue,code,urgent"
MEKA = """@relation 'flare: -C 2'
@attribute small {0,1,2}
@attribute large {0,1}
@attribute area numeric
@data
"""


def test_each_column_has_its_own_classes_as_they_are_written(write):
    data = read(write("a.csv", TICKETS), labels=LABELS)
    assert (data.task, data.X.tolist()) == ("multioutput", [[1], [2], [3]])
    assert data.Y.tolist() == [
        ["Billing", "007", "yes"],
        ["outage", "12", "no"],
        ["Billing", "007", "no"],
    ]
    assert repr(data) == "Dataset(task='multioutput', rows=3, features=1, labels=3)"


def test_a_later_file_is_spelt_as_training_was(write):
    schema = json.loads(json.dumps(read(write("a.csv", TICKETS), labels=LABELS).schema))
    later = write("b.csv", "urgent;code;queue;size\nTRUE;7;BILLING;1\n0;12,0;sales;2\n")
    assert read(later, schema=schema).Y.tolist() == [
        ["Billing", "007", "yes"],
        ["sales", "12", "no"],
    ]
    assert read(write("c.csv", "size\n4\n"), schema=schema).Y is None


@pytest.mark.parametrize("rows", ["2,0,5\n0,1,6\n", "{0 2,2 5}\n{1 1,2 6}\n"])
def test_mekas_multi_target_files(write, rows):
    data = read(write("a.arff", MEKA + rows))
    assert (data.task, data.Y.tolist()) == ("multioutput", [["2", "0"], ["0", "1"]])


def test_a_blank_is_refused_unless_labels_may_be_unknown(write, refusal):
    text = TICKETS + "4,,-100,?\n"
    assert "line 5, column 'queue': missing label" in refusal(read, "a.csv", text, labels=LABELS)
    assert read(write("a.csv", text), labels=LABELS, partial=True).Y[-1].tolist() == [None] * 3


def column(cells):
    return "size,a\n" + "".join(f"{row % 3}.5,{cell}\n" for row, cell in enumerate(cells))


def test_a_numbered_class_among_words_is_the_same_with_zero_decimals(write):
    data = read(write("a.csv", column(["1", "1.0", "top", "top"])), labels="a")
    assert data.Y.ravel().tolist() == ["1", "1", "top", "top"]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["yes", "no", "yse"], "must be 0 or 1, not 'yse'"),
        ([0.2, 0.9, 0.2], "must be 0 or 1, not 0.2"),
        (range(100, 130), "has 30 values in 30 rows"),
    ],
)
def test_a_typo_fractions_and_amounts_are_no_classes(refusal, cells, cause):
    assert cause in refusal(read, "a.csv", column(cells), labels="a")


@pytest.mark.parametrize(
    ("cells", "doubt"),
    [
        (["yes", "no"] * 30 + ["yse"] * 2, "line 62, column 'a': took 'yse' for a class"),
        (["sun", "wind", "sun|wind"], "name it in tags"),
    ],
)
def test_doubtful_classes_get_a_warning(write, cells, doubt):
    with pytest.warns(UserWarning, match=doubt):
        read(write("a.csv", column(cells)), labels="a")
