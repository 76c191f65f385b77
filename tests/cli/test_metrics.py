import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from jssvm.cli.metrics import measure
from jssvm.datasets import Dataset


def test_multilabel_figures_are_scikit_learns():
    truth, found = np.random.default_rng(0).integers(0, 2, (2, 40, 4)) * [1, 1, 1, 0]
    assert measure(Dataset(None, truth, "multilabel"), found) == pytest.approx(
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
    assert results["node_error"] == pytest.approx(4 / 9)
    macro = metrics.f1_score(sum(truth, []), sum(found, []), average="macro")
    assert results["macro_f1"] == pytest.approx(macro)


def test_one_sequence_of_other_tags_has_no_chunks_and_no_standard_error():
    results = measure(Dataset(None, [np.array([1, 2])], "chain"), [np.array(["1", "B"])])
    assert "chunk_f1" not in results and results["hamming_loss_se"] is None
    assert results["hamming_loss"] == 0.5


def test_a_lone_label_counts_only_where_it_is_on():
    truth, found = np.array([[[1], [1], [0], [0], [0]], [[1], [0], [0], [0], [0]]])
    results = measure(Dataset(None, truth, "multilabel"), found)
    assert [results["micro_f1"], results["macro_f1"]] == pytest.approx([2 / 3, 2 / 3])
