"""Each scheme allows just the tags that some set of chunks is written as."""

import itertools

import numpy as np
import pytest

import jssvm
from jssvm.estimators import ChainCRF, ChainPerceptron, ChainSSVM
from jssvm.labels.spans import come_in_runs, spans
from jssvm.labels.tag_schemes import forbidden_pairs
from tests.estimators.samples import all_scores, states_of


def written(chunks, scheme):
    """The tags of chunks, each a type (None outside chunks) and a length."""
    tags, before = [], None
    for kind, length in chunks:
        inside = "I" * (length - 2)
        prefixes = {
            "bio": "B" + "I" * (length - 1),
            "iob1": ("B" if kind == before else "I") + "I" * (length - 1),
            "bioes": f"B{inside}E" if length > 1 else "S",
            "bilou": f"B{inside}L" if length > 1 else "U",
            "bmes": f"B{'M' * len(inside)}E" if length > 1 else "S",
        }[scheme]
        tags += [f"{prefix}-{kind}" if kind else "O" for prefix in prefixes]
        before = kind
    return tuple(tags)


def chunkings(length, kinds):
    if not length:
        yield []
    for kind, first in itertools.product(kinds, range(1, length + 1)):
        yield from ([(kind, first), *rest] for rest in chunkings(length - first, kinds))


@pytest.mark.parametrize("scheme", ["bio", "iob1", "bioes", "bilou", "bmes"])
def test_a_scheme_allows_what_chunks_are_written_as(scheme):
    valid = {written(chunks, scheme) for chunks in chunkings(4, [None, "X", "Y-Z"])}
    classes = sorted(set().union(*valid))
    pairs = set(forbidden_pairs(scheme, classes))
    every = itertools.product(classes, repeat=4)
    assert valid == {y for y in every if pairs.isdisjoint(itertools.pairwise([None, *y, None]))}


def data(kinds, shortest):
    random = np.random.default_rng(0)
    every = [c for n in (2, 3, 4) for c in chunkings(n, kinds) if min(k for _, k in c) >= shortest]
    y = [written(every[i], "bioes") for i in np.linspace(0, len(every) - 1, 8).astype(int)]
    valid = {written(c, "bioes") for n in range(1, 5) for c in chunkings(n, kinds)}
    return [random.normal(size=(len(row), 4)) for row in y], y, valid


# In the second, no tag can stand alone, as padding does.
@pytest.mark.parametrize(("kinds", "shortest"), [([None, "X"], 1), (["X"], 2)])
def test_bioes_holds_in_training_and_in_every_answer(kinds, shortest, tmp_path):
    X, y, valid = data(kinds, shortest)
    jssvm.save(ChainSSVM(C=10.0, forbidden="bioes").fit(X, y), tmp_path / "model")
    model, slack, best = jssvm.load(tmp_path / "model"), [], []
    for x, truth in zip(X, (states_of(model, row) for row in y), strict=True):
        every = all_scores(model, x)
        scores = {s: v for s, v in every.items() if tuple(model.classes_[list(s)]) in valid}
        slack += [max(v + np.not_equal(s, truth).mean() for s, v in scores.items()) - scores[truth]]
        best.append(max(scores.values()))
        assert scores[states_of(model, model.predict([x])[0])] == pytest.approx(best[-1], abs=1e-5)
    weights = np.concatenate([model.coef_, model.intercept_, model.transition_], axis=None)
    objective = weights @ weights / 2 + 10 * np.mean(slack)
    assert model.status_ == "converged" and model.dual_ <= objective <= model.primal_ * (1 + 1e-6)
    assert {tuple(row) for row in model.predict([-x for x in X])} <= valid
    assert [table.max() for table in model.decision_function(X)] == pytest.approx(best, abs=1e-5)
    unfinished = [[None] * (len(X[0]) - 1) + ["I-X"]]
    for ask in (model.predict, model.decision_function):
        with pytest.raises(ValueError, match="example 0 has no allowed labelling"):
            ask(X[:1], known=unfinished)


def test_tags_that_break_the_scheme_are_refused():
    X, y, _ = data([None, "X"], 1)
    y[3] = ("O",) * (len(y[3]) - 1) + ("B-X",)
    with pytest.raises(ValueError, match="true labelling of example 3.*correct them"):
        ChainCRF(forbidden="bioes").fit(X, y)
    with pytest.raises(ValueError, match='no class starts with "E-" or "S-"'):
        ChainSSVM(forbidden="bioes").fit(X, [["B-X"] * len(x) for x in X])


def chosen(estimator, y):
    """What a fit would forbid. It decides that before it trains."""
    inputs = estimator._inputs([np.ones((len(row), 1)) for row in y], reset=True)
    estimator._truth(y, inputs, reset=True)
    return estimator.forbidden_


@pytest.mark.parametrize("scheme", ["bio", "iob1", "bioes", "bilou", "bmes"])
def test_with_no_c_the_scheme_is_the_strictest_that_the_tags_keep_to(scheme):
    y = [written(chunks, scheme) for chunks in chunkings(4, [None, "X", "Y"])]
    assert chosen(ChainSSVM(C="auto"), y) == scheme
    for other in (ChainSSVM(C=1.0), ChainSSVM(C="auto", forbidden=None), ChainPerceptron()):
        assert chosen(other, y) is None


@pytest.mark.parametrize(
    ("y", "scheme"),
    [
        ([["B-X", "I-X"], ["O", "I-X"]], None),
        ([["S", "M", "L"]], None),
        ([["B-X", "I-X", "E-X"], ["B-X", "O"]], "bio"),
        ([[None, "B-X", "I-X", None, "B-Y"], ["O", None, "I-X"]], "bio"),
        ([["O", None, "I-X"]], "iob1"),  # no B-X could fill the gap
    ],
)
def test_no_scheme_is_chosen_that_would_forbid_a_training_example(y, scheme):
    assert chosen(ChainSSVM(C="auto"), y) == scheme


def places(y):
    classes = sorted(set().union(*y))
    return classes, [np.array([classes.index(tag) for tag in row], int) for row in y]


@pytest.mark.parametrize("scheme", ["bio", "iob1", "bioes", "bilou", "bmes"])
def test_spans_are_the_chunks_that_were_written(scheme):
    every = list(chunkings(4, [None, "X", "Y-Z"]))
    found = spans(*places([written(chunks, scheme) for chunks in every]))
    for chunks, own in zip(every, found, strict=True):
        ends = np.cumsum([length for _, length in chunks])
        pairs = zip(chunks, ends, strict=True)
        assert own == [(end - length, end, kind) for (kind, length), end in pairs if kind]


def test_without_a_scheme_spans_are_runs():
    assert spans(*places([["per", "per", "O", "loc"], []])) == [[(0, 2, "per"), (3, 4, "loc")], []]
    assert spans(*places(["ZOO"])) == [[(0, 1, "Z"), (1, 3, "O")]]


def test_tags_come_in_runs_if_they_repeat_more_than_by_chance_and_follow_no_scheme():
    random = np.random.default_rng(0)
    skewed = random.choice(3, size=(50, 8), p=[0.9, 0.05, 0.05])
    runs = random.integers(3, size=(50, 4)).repeat(3, axis=1)
    assert come_in_runs(["x", "y", "z"], runs)
    assert come_in_runs(["x", "y", "z"], np.where(random.random(runs.shape) < 0.3, -1, runs))
    assert not come_in_runs(["x", "y", "z"], skewed)
    assert not come_in_runs(["I-X", "I-Y", "O"], runs)
    assert not come_in_runs(["x", "y", "z"], 0 * runs)
