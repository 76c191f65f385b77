import pytest

from jssvm.datasets import read, token_features, window_features

SVMHMM = "1 qid:1 1:1.5 3:-2 # the\n2 qid:1 2:0.25\n\n1 qid:7 1:1\n"
CONLL = "-DOCSTART- -X- O\n\nThe DT B-NP\n# # I-NP\n\n\nGo\tVB\tB-VP"
CONLLU = (
    "# text = Dogs don't\n1\tDogs\t_\tNOUN\t_\t_\t2\t_\t_\t_\n2-3\tdon't" + "\t_" * 8 + "\n"
    "2\tdo\t_\tAUX\t_\t_\t0\t_\t_\t_\n2.1\tbark\t_\tVERB" + "\t_" * 6 + "\n"
    "3\tn't\t_\tPART\t_\t_\t2\t_\t_\t_\n\n1\t1 000\t_\tNUM" + "\t_" * 6 + "\n"
)
CRFSUITE = "B-NP\tw=The\tlength:0.5\t__BOS__\nO\tw=\\:\tw:a\tn:1\tn:2\n\nB-NP\tw=10\\:30\n"


def ocr_line(letter, word, position, pixels=128):
    return (
        f"1\t{letter}\t-1\t{word}\t{position}\t0\t"
        + "1\t" * position
        + "0\t" * (pixels - position)
        + "\n"
    )


def tags(data):
    return [y.tolist() for y in data.Y]


@pytest.mark.parametrize("name", ["a.dat", "a.svm"])
def test_svmhmm(write, name):
    data = read(write(name, SVMHMM))
    assert [x.toarray().tolist() for x in data.X] == [[[1.5, 0, -2], [0, 0.25, 0]], [[1, 0, 0]]]
    assert (data.task, tags(data)) == ("chain", [[1, 2], [1]])
    unlabelled = read(write("b.dat", "qid:1 2:4 8:1\n"), schema=data.schema)
    assert (unlabelled.X[0].toarray().tolist(), unlabelled.Y) == ([[0, 4, 0]], None)


def test_svmhmm_tags_keep_the_training_files_type(write):
    schema = read(write("a.dat", "B qid:1 1:1\n1 qid:1 1:2\n")).schema
    assert tags(read(write("b.dat", "1 qid:1 1:1\n"), schema=schema)) == [["1"]]


def test_ocr(write):
    data = read(write("a.data", ocr_line("o", 1, 1) + ocr_line("n", 1, 2) + ocr_line("a", 2, 1)))
    assert tags(data) == [["o", "n"], ["a"]]
    assert [x.sum(axis=1).tolist() for x in data.X] == [[1, 2], [1]]
    assert data.X[0].shape == (2, 128)


def test_conll_with_and_without_tags(write):
    data = read(write("a.txt", CONLL))
    assert tags(data) == [["B-NP", "I-NP"], ["B-VP"]]
    assert [window_features([("The", "DT"), ("#", "#")]), window_features([("Go", "VB")])] == data.X
    untagged = read(write("b.txt", "Go VB\n"), schema=data.schema)
    assert (data.X[1:], None) == (untagged.X, untagged.Y)


@pytest.mark.parametrize("name", ["a.crfsuite", "a.txt", "a.conll"])
def test_crfsuite(write, name):
    data = read(write(name, "# comment\n" + CRFSUITE))
    first = [{"w=The": 1, "length": 0.5, "__BOS__": 1}, {"w=:": 1, "w:a": 1, "n": 3}]
    assert (data.X, tags(data)) == ([first, [{"w=10:30": 1}]], [["B-NP", "O"], ["B-NP"]])
    untagged = read(write("b.txt", "\tw=Go\n"), schema=data.schema)
    assert (untagged.X, untagged.Y) == ([[{"w=Go": 1}]], None)


def test_a_crfsuite_tag_is_unescaped_unless_the_model_learnt_it_escaped(write):
    path = write("a.crfsuite", "\\:\tw=;\nA\\\\B\tw=b\n")
    assert tags(read(path)) == [[":", "A\\B"]]
    stored = {"task": "chain", "format": "crfsuite", "named_features": True}
    assert tags(read(path, schema=stored)) == [["\\:", "A\\\\B"]]


@pytest.mark.parametrize("text", ["O\tw=a\tp=b\n", "1\ta\t_\tX\t_\t_\t0\t_\t_\tb\n"])
def test_a_model_that_took_such_a_file_for_columns_still_does(write, text):
    *inputs, tag = text.split()
    schema = {"task": "chain", "format": "conll", "token_columns": len(inputs)}
    data = read(write("a.txt", text), schema=schema)
    assert (data.X, tags(data)) == ([window_features([inputs])], [[tag]])
    with pytest.warns(UserWarning, match="looks like format c"):
        read(write("a.txt", text), format="conll")


@pytest.mark.parametrize("name", ["a.conllu", "a.txt", "a.conll"])
def test_conllu_has_its_words_alone(write, name):
    data = read(write(name, CONLLU.replace("AUX", " AUX ")))
    first = [("Dogs", "NOUN", 2), ("do", "AUX", 0), ("n't", "PART", 2)]
    assert data.tokens == [first, [("1 000", "NUM", None)]]
    assert tags(data) == [["NOUN", "AUX", "PART"], ["NUM"]]
    assert data.X[0] == window_features(["Dogs", "do", "n't"])
    untagged = read(write("b.conllu", "1\t1 000" + "\t_" * 8), schema=data.schema)
    assert (data.X[1:], None) == (untagged.X, untagged.Y)


def test_the_schema_remembers_the_features(write):
    schema = read(write("a.txt", CONLL), features="token").schema
    assert [token_features([("Go", "VB")])] == read(write("b.txt", "Go VB\n"), schema=schema).X


def test_token_features():
    assert token_features([("EFE", "NP"), ("Madrid", "NC")])[1] == {
        "lower[-1]": "efe", "case[-1]": "upper", "pos[-1]": "NP",
        "lower[0]": "madrid", "case[0]": "title", "pos[0]": "NC",
        "lower[1]": "</s>", "case[1]": "none", "pos[1]": "</s>",
        "suffix3": "rid", "suffix2": "id", "prefix3": "Mad", "shape": "Xx", "digits": "0",
    }  # fmt: skip
    cases = [token["case[0]"] for token in token_features(["A", "12", "de"])]
    assert cases == ["upper", "digit", "none"]
    spelt = [(token["shape"], token["digits"]) for token in token_features(["Ávila", "12,50", ""])]
    assert spelt == [("Xx", "0"), ("d,d", "4"), ("", "0")]
    assert token_features([]) == window_features([]) == []


def test_the_window_is_the_chunking_template():
    features = window_features(list(zip("abcd", "ABCD", strict=True)))[1]
    assert features == {
        "w[-2]": "<s>", "w[-1]": "a", "w[0]": "b", "w[1]": "c", "w[2]": "d",
        "w[-1]|w[0]": "a b", "w[0]|w[1]": "b c",
        "pos[-2]": "<s>", "pos[-1]": "A", "pos[0]": "B", "pos[1]": "C", "pos[2]": "D",
        "pos[-2]|pos[-1]": "<s> A", "pos[-1]|pos[0]": "A B",
        "pos[0]|pos[1]": "B C", "pos[1]|pos[2]": "C D",
        "pos[-2]|pos[-1]|pos[0]": "<s> A B", "pos[-1]|pos[0]|pos[1]": "A B C",
        "pos[0]|pos[1]|pos[2]": "B C D",
    }  # fmt: skip
    assert window_features(["one", "two"])[1]["w[0]|w[1]"] == "two </s>"
    assert window_features([("a", "A", "x")])[0]["column3[0]"] == "x"


@pytest.mark.parametrize(
    ("format", "text", "cause"),
    [
        ("svmhmm", SVMHMM + "2 qid:1 1:1\n", "line 5: qid 1 comes back"),
        ("svmhmm", SVMHMM + "2 1:1\n", "line 5: expected TAG qid"),
        ("svmhmm", SVMHMM + "qid:7 1:1\n", "line 5: no label"),
        ("svmhmm", "1 qid:1 1000000000000:1\n", "past the limit"),
        ("libsvm", SVMHMM, "give format=svmhmm"),
        ("ocr", ocr_line("a", 1, 1) + ocr_line("b", 1, 2, 127), "line 2: expected 128 pixels"),
        ("ocr", ocr_line("a", 1, 2) + ocr_line("b", 1, 1), "positions do not rise"),
        ("ocr", "Letters\n" + ocr_line("a", 1, 1), "line 1: expected id, letter"),
        ("conll", "My corpus\n" + CONLL, "line 1: has 2 columns where most lines have 3"),
        ("conll", "The\ndog\n", "no labels"),
        ("conllu", CONLLU.replace("\n\n", "\n"), "line 7: expected word 4"),
        ("conllu", CONLLU.replace("\t2\t", "\t4\t"), "line 2: the head must be"),
        ("conllu", CONLLU.replace("NUM", "_"), "tag every word"),
        ("conllu", CONLLU + "2\tcut", "line 9: has 2 columns"),
        ("crfsuite", CRFSUITE + "\tw=a\n", "line 5: no label"),
        ("crfsuite", "O\tn:inf\n", "line 1: the value of 'n:inf' is not finite"),
        *[(name, "\n", "no rows") for name in ("svmhmm", "ocr", "conll", "conllu", "crfsuite")],
    ],
)
def test_refusals_name_the_cause(refusal, format, text, cause):
    assert cause in refusal(read, "a.txt", text, format=format)
