import itertools
import json
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

from experiments.own_models import alignment, clustering, f1, matching, parsing
from experiments.own_structures import parsing_jax

ROOT = Path(__file__).parents[2]


def is_tree(heads):
    """Whether every word reaches the root."""
    parents = np.array([0, *heads])
    nodes = np.arange(len(parents))
    for _ in heads:
        nodes = parents[nodes]
    return not nodes.any()


def trees(rng):
    words = rng.integers(1, 6)
    x = parsing.arc_features(rng.choice(list("abcdef"), words), rng.choice(["VERB", "X"], words))
    outputs = filter(is_tree, itertools.product(range(words + 1), repeat=words))
    return parsing.Parser(), x, outputs


def alignments(rng):
    first, second = (rng.integers(alignment.LETTERS, size=rng.integers(1, 5)) for _ in range(2))
    outputs = [
        partners
        for partners in itertools.product([alignment.GAP, *range(len(second))], repeat=len(first))
        if np.all(np.diff([place for place in partners if place != alignment.GAP]) > 0)
    ]
    return alignment.Aligner(), (first, second), outputs


def matchings(rng):
    x, y = matching.two_views(rng, rng.integers(1, 6))
    model = matching.Matcher()
    model.initialize([x], [y])
    return model, x, itertools.permutations(range(len(y)))


def clusterings(rng):
    x, _ = clustering.clustered(rng, rng.integers(2, 7))
    outputs = [
        names
        for names in itertools.product(*(range(item + 1) for item in range(len(x))))
        if all(names[name] == name for name in names)
    ]
    return clustering.Clusterer(), x - x.mean(), outputs


def subsets(rng):
    x, y = f1.unbalanced(rng, rng.integers(1, 8))
    model = f1.F1Classifier()
    model.initialize([x], [y])
    return model, x, itertools.product([False, True], repeat=len(y))


@pytest.mark.parametrize("example", [trees, alignments, matchings, clusterings, subsets])
def test_both_oracles_find_what_enumeration_finds(example):
    rng = np.random.default_rng(0)
    for scale in [0, 0.03, 0.3, 1] * 6:
        model, x, outputs = example(rng)
        outputs = list(outputs)
        y = np.array(outputs[rng.integers(len(outputs) > 1, len(outputs))])
        w = scale * rng.normal(size=model.size_joint_feature)
        scores = np.array([(model.joint_feature(x, np.array(o)) @ w).item() for o in outputs])
        losses = np.array([model.loss(y, np.array(output)) for output in outputs])
        assert model.loss(y, y) == 0 and np.sum(losses == 0) == 1
        for found, values in (
            (model.inference(x, w), scores),
            (model.loss_augmented_inference(x, y, w), scores + losses),
        ):
            assert values[outputs.index(tuple(found))] == pytest.approx(values.max(), abs=1e-9)


def test_the_best_tree_of_a_long_sentence_is_that_of_scipy_when_arcs_have_no_direction():
    from scipy.sparse.csgraph import minimum_spanning_tree

    # Symmetric scores make cycles within cycles, and the best tree is an undirected one.
    costs = np.triu(np.random.default_rng(0).random((60, 60)) + 1, 1)
    scores = -(costs + costs.T)
    np.fill_diagonal(scores, -np.inf)
    scores[0] = -np.inf
    heads = parsing.best_tree(scores)[1:]
    assert is_tree(heads)
    assert -scores[range(1, 60), heads].sum() == pytest.approx(minimum_spanning_tree(costs).sum())


@pytest.mark.parametrize("ties", [False, True])
def test_the_best_tree_in_jax_scores_as_the_one_in_numpy(ties):
    scores = np.random.default_rng(0).normal(size=(200, 9, 9))
    scores = scores + scores.mT * np.arange(200)[:, None, None] / 50  # ever more cycles
    scores = scores.round() if ties else scores
    for own, arcs in zip(scores, np.array(jax.vmap(parsing_jax.best_tree)(scores)), strict=True):
        own[0], own[range(9), range(9)] = -np.inf, -np.inf
        assert arcs.sum(axis=1).tolist() == [0] + [1] * 8 and is_tree(arcs.argmax(axis=1)[1:])
        best = own[range(1, 9), parsing.best_tree(own)[1:]].sum()
        assert own[arcs > 0].sum() == pytest.approx(best, abs=1e-4)


def test_generated_alignments_have_no_crossings():
    (first, second), partners = alignment.mutated(np.random.default_rng(0), 200)
    aligned = partners != alignment.GAP
    assert np.all(np.diff(partners[aligned]) > 0)
    assert set((second[partners[aligned]] - first[aligned]) % alignment.LETTERS) == {0, 1, 2}


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "parsing",
        "alignment",
        "matching",
        "clustering",
        "f1",
        "top_k",
        "matching_jax",
        "parsing_jax",
    ],
)
def test_training_converges_and_beats_the_baseline(name, tmp_path, request):
    if name.startswith("parsing"):
        request.getfixturevalue("data_folder")
    command = [sys.executable, "-m", f"experiments.{name}", "--quick", f"--output={tmp_path}"]
    subprocess.run(command, cwd=ROOT, check=True)
    results = json.loads((tmp_path / f"{name}.json").read_text())["results"]
    baseline, learned = results["scores"].values()
    assert results["status"] == "converged" and learned > baseline + 0.03
