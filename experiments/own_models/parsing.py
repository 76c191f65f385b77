"""Dependency parsing: a tree scores the sum of its arcs, and Chu-Liu-Edmonds finds the best.

python -m experiments.parsing [--price=0.01] [--quick]

Ψ is a sparse count of hashed arc features, after McDonald, Crammer and Pereira's parser.
"""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse
from absl import flags

import jssvm
from experiments.common import Run, launch

SIZE = 2**18
# An arc's features join these facts about its head (h) and its dependent (d).
TEMPLATES = (
    "h.tag d.tag",
    "h.word h.tag",
    "d.word d.tag",
    "h.word d.tag",
    "h.tag d.word",
    "h.word d.word",
    "h.tag h.next d.previous d.tag",
    "h.previous h.tag d.previous d.tag",
    "h.tag h.next d.tag d.next",
    "h.previous h.tag d.tag d.next",
    "h.tag d.tag d.next",
    "h.tag d.previous d.tag",
    "h.tag d.tag verbs_between",
    "h.tag d.tag nouns_between",
    "h.tag d.tag marks_between",
)
DISTANCES = 2, 3, 4, 5, 7, 11  # where each bin starts
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, as in Fibonacci hashing


def arc_features(words: Sequence[str], tags: Sequence[str]) -> np.ndarray:
    """[dependent, head, feature]: places in Ψ. Words count from 1, and 0 is the root."""
    word = np.array([zlib.crc32(text.lower().encode()) for text in ("<root>", *words)])
    tag = np.array([zlib.crc32(text.encode()) for text in ("<root>", *tags)])
    facts = {}
    columns = {"word": word, "tag": tag, "previous": np.roll(tag, 1), "next": np.roll(tag, -1)}
    for name, column in columns.items():
        facts[f"d.{name}"], facts[f"h.{name}"] = column[:, None], column[None]
    dependent, head = np.indices((len(word), len(word)))
    for name, counted in (("verbs", "VERB"), ("nouns", "NOUN"), ("marks", "PUNCT")):
        total = np.cumsum([False, *(text == counted for text in tags)])
        between = total[np.maximum(dependent, head) - 1] - total[np.minimum(dependent, head)]
        facts[f"{name}_between"] = between.clip(0, 2)
    facts["side"] = head > dependent
    facts["distance"] = np.digitize(abs(head - dependent), DISTANCES)
    features: list[np.ndarray] = []
    for template in (f"{t} {reach}" for t in TEMPLATES for reach in ("side", "side distance")):
        code = np.full(head.shape, len(features) + 1, np.uint64) * _MIXER
        for name in template.split():
            code = (code ^ facts[name].astype(np.uint64)) * _MIXER
        features.append((code >> 40) % SIZE)
    return np.stack(features, axis=-1).astype(np.int32)


def best_tree(scores: np.ndarray) -> np.ndarray:
    """Each node's head in the best tree under node 0, for scores [dependent, head].

    The diagonal and row 0 must be −∞. Each node takes its best head. A cycle is contracted into
    its first node, and then opened where the best tree of that smaller graph enters it.
    """
    heads = scores.argmax(axis=1)
    cycle = np.array(_cycle(heads.tolist()), int)
    if not len(cycle):
        return heads
    entering, leaving = scores[cycle] - scores[cycle, heads[cycle], None], scores[:, cycle]
    contracted, merged = scores.copy(), cycle[0]
    contracted[cycle] = contracted[:, cycle] = -np.inf
    contracted[merged], contracted[:, merged] = entering.max(axis=0), leaving.max(axis=1)
    contracted[merged, cycle] = contracted[cycle, merged] = -np.inf
    found = best_tree(contracted)
    outside = found[merged]
    found = np.where(found == merged, cycle[leaving.argmax(axis=1)], found)
    found[cycle] = heads[cycle]
    found[cycle[entering[:, outside].argmax()]] = outside
    return found


def _cycle(heads: list[int]) -> list[int]:
    visited = {0}
    for node in range(len(heads)):
        path = []
        while node not in visited:
            visited.add(node)
            path.append(node)
            node = heads[node]
        if node in path:
            return path[path.index(node) :]
    return []


class Parser:
    """x is from `arc_features`, y is each word's head, and the loss counts wrong heads."""

    size_joint_feature = SIZE

    def joint_feature(self, x: np.ndarray, y: np.ndarray) -> scipy.sparse.csr_array:
        places, counts = np.unique(x[np.arange(1, len(x)), y], return_counts=True)
        return scipy.sparse.csr_array((counts.astype(float), places, [0, len(places)]), (1, SIZE))

    def loss(self, y: np.ndarray, y_hat: np.ndarray) -> float:
        return float(np.sum(y != y_hat))

    def inference(self, x: np.ndarray, w: np.ndarray) -> np.ndarray:
        return best_tree(self._scores(x, w))[1:]

    def loss_augmented_inference(self, x: np.ndarray, y: np.ndarray, w: np.ndarray) -> np.ndarray:
        scores = self._scores(x, w)
        scores[np.arange(1, len(x)), y] -= 1  # as good as adding 1 to every wrong head
        return best_tree(scores)[1:]

    def _scores(self, x: np.ndarray, w: np.ndarray) -> np.ndarray:
        scores = w.take(x).sum(axis=-1, dtype=float)
        np.fill_diagonal(scores, -np.inf)
        scores[0] = -np.inf
        return scores


def attachment_score(truth: Sequence[np.ndarray], found: Sequence[np.ndarray]) -> float:
    """The share of words, punctuation included, that have the right head."""
    return float(np.mean(np.concatenate(truth) == np.concatenate(found)))


def examples(sentences: Sequence[Any]) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """X and Y for sentences of (word, tag, head)."""
    columns = [list(zip(*sentence, strict=True)) for sentence in sentences]
    X = [arc_features(words, tags) for words, tags, _ in columns]
    return X, [np.array(heads) for _, _, heads in columns]


def treebank() -> tuple[list[Any], list[Any]]:
    """English PUD has no split, so every fifth sentence is for testing."""
    sentences = jssvm.datasets.load("ud-english-pud")[0].tokens or []
    return [tokens for place, tokens in enumerate(sentences) if place % 5], sentences[::5]


def main(run: Run) -> None:
    train, test = treebank()
    (X, Y), (X_test, Y_test) = examples(train[:40] if run.quick else train), examples(test)
    svm = jssvm.estimators.StructuredSVM(
        Parser(), exact=True, C=PRICE.value * len(X), tol=0.01, n_jobs=run.workers, verbose=True
    ).fit(X, Y)
    next_word = [np.arange(2, len(y) + 2) % (len(y) + 1) for y in Y_test]
    found = {"Each word under the next": next_word, "StructuredSVM": svm.predict(X_test)}
    scores = {name: attachment_score(Y_test, trees) for name, trees in found.items()}
    run.write_scores("Attachment score", scores, svm)


if __name__ == "__main__":
    PRICE = flags.DEFINE_float("price", 0.01, "C divided by the number of sentences.")
    launch("parsing", main)
