import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from jssvm.cli.metrics import measure, precision_at
from jssvm.datasets import Dataset


def test_multilabel_figures_are_scikit_learns():
    truth, found = np.random.default_rng(0).integers(0, 2, (2, 40, 4)) * [1, 1, 1, 0]
    results = measure(Dataset(None, truth, "multilabel", None, list("abcd")), found)
    hits, wanted, given = (truth & found)[:, 1].sum(), truth[:, 1].sum(), found[:, 1].sum()
    expected = [hits / given, hits / wanted, 2 * hits / (wanted + given), wanted]
    assert list(results.pop("per_label")["b"].values()) == pytest.approx(expected)
    assert results == pytest.approx(
        {
            "test_examples": 40,
            "hamming_loss": metrics.hamming_loss(truth, found),
            "hamming_loss_se": stats.sem((truth != found).mean(axis=1)),
            "subset_accuracy": metrics.accuracy_score(truth, found),
            "micro_f1": metrics.f1_score(truth, found, average="micro"),
            "macro_f1": metrics.f1_score(truth, found, average="macro", zero_division=0),
        }
    )


def test_a_chunk_counts_only_with_its_type_and_both_ends():
    truth = [["B-N", "I-N", "O", "B-V"], ["B-N", "B-N"], ["B-V", "I-V", "B-N"]]
    found = [["I-N", "I-N", "O", "B-N"], ["B-N", "I-N"], ["B-V", "I-V", "I-N"]]
    results = measure(Dataset(None, truth, "chain"), found)
    assert results["chunk_f1"] == pytest.approx(2 * 3 / (6 + 5))
    assert results["hamming_loss"] == pytest.approx((2 / 4 + 1 / 2 + 1 / 3) / 3)
    assert results["per_label"] == {
        "N": pytest.approx({"precision": 2 / 4, "recall": 2 / 4, "f1": 2 / 4, "support": 4}),
        "V": pytest.approx({"precision": 1, "recall": 1 / 2, "f1": 2 / 3, "support": 2}),
    }
    assert results["node_error"] == pytest.approx(4 / 9)
    macro = metrics.f1_score(sum(truth, []), sum(found, []), average="macro")
    assert results["macro_f1"] == pytest.approx(macro)


def test_one_sequence_of_other_tags_has_no_chunks_and_no_standard_error():
    results = measure(Dataset(None, [np.array([1, 2])], "chain"), [np.array(["1", "B"])])
    assert "chunk_f1" not in results and results["hamming_loss_se"] is None
    assert results["hamming_loss"] == 0.5


def test_each_class_of_each_column_counts_as_a_label():
    truth = np.array([["a", "a", None], ["b", None, None], ["a", "b", None]], object)
    found = np.array([["a", "b", "c"], ["a", "a", "c"], ["a", "b", "c"]])
    results = measure(Dataset(None, truth, "multioutput", None, ["p", "q", "r"]), found)
    assert results["per_column"] == {"p": pytest.approx(2 / 3), "q": 1 / 2, "r": None}
    assert (results["hamming_loss"], results["micro_f1"]) == pytest.approx((1.5 / 3, 3 / 5))
    supports = {name: row["support"] for name, row in results["per_label"].items()}
    assert supports == {"p=a": 2, "p=b": 1, "q=a": 1, "q=b": 1} and "node_error" not in results


def test_a_lone_label_counts_only_where_it_is_on():
    truth, found = np.array([[[1], [1], [0], [0], [0]], [[1], [0], [0], [0], [0]]])
    results = measure(Dataset(None, truth, "multilabel"), found)
    assert [results["micro_f1"], results["macro_f1"]] == pytest.approx([2 / 3, 2 / 3])


def test_bioes_and_bilou_tags_end_their_chunks():
    truth = [["B-N", "E-N", "S-N", "S-N", "O"]]
    found = [["B-N", "L-N", "I-N", "L-N", "U-N"]]
    assert measure(Dataset(None, truth, "chain"), found)["chunk_f1"] == pytest.approx(2 / 6)


def test_precision_at_k():
    truth, scores = np.array([[[1, 0, 1], [0, 0, 1]], [[3, 2, 1], [0, -1, 5]]])
    assert precision_at(truth, scores, 2) == {"precision_at_1": 1, "precision_at_2": 0.5}


@pytest.mark.parametrize(
    ("truth", "found", "f1"),
    [
        ("B-N M-N E-N S-N O", "B-N M-N E-N O O", 2 / 3),
        ("B M E S B E", "B M E B M E", 2 / 5),
        ("B_N I_N O B_V", "B_N O O B_V", 2 / 4),
        ("B-N I-N - B-N", "B-N I-N O B-N", 1),
        ("B-N - I-N Info", "B-N I-N I-N O", 0),
        ("A B A B", "A B A B", None),
        ("S M L S", "S M L S", None),
        ("NN VB U-turn DT", "NN VB U-turn DT", None),
    ],
)
def test_bmes_tags_mark_chunks_and_a_stray_tag_is_outside_them(truth, found, f1):
    results = measure(Dataset(None, [truth.split()], "chain"), [found.split()])
    assert results.get("chunk_f1") == pytest.approx(f1)
