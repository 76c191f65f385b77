"""Where a token file has its words and tags."""

import pytest

from jssvm.datasets import read, window_features

WORDS, TAGS = [["find", "#", "soup"], ["#", "Mara"]], [["O", "O", "B-Dish"], ["O", "B-PER"]]


def tokens(line, above=""):
    """The two sentences, with `line` as the pattern of a token."""
    return "\n".join(
        above
        + "".join(
            line.format(n=n, s=s, word=word, tag=tag) + "\n"
            for n, (word, tag) in enumerate(zip(*sentence, strict=True), 1)
        )
        for s, sentence in enumerate(zip(WORDS, TAGS, strict=True))
    )


def conllu(upos, misc):
    return tokens(f"{{n}}\t{{word}}\t_\t{upos}\t_\t_\t_\t_\t_\t{misc}", "# sent_id = 1\n")


def found(data):
    tags = data.Y and [y.tolist() for y in data.Y]
    return [[token["w[0]"] for token in x] for x in data.X], tags


@pytest.mark.parametrize("name", ["a.txt", "a.tsv", "a.conll"])
@pytest.mark.parametrize(
    "text",
    [
        tokens("{word}\t{tag}"),
        tokens("{tag}\t{word}"),
        tokens('"{word}"\t"{tag}"'),
        tokens("{n}\t{word}\t{tag}", "# sent_id = 1\n# newpar\n# text = find # soup\n"),
        tokens("{n}\t{word}\t{tag}", "#\thttp://example.org\t[2009-10-17]\n"),
        tokens("{s}-{n}\t{word}\t{tag}"),
        tokens("w{n}\t{word}\t{tag}"),
        tokens("doc{s}\t{n}\t{word}\t{tag}"),
        tokens("{word}\t{tag}", "# a remark\n"),
        "Word\tTag\n" + tokens("{word}\t{tag}"),
        "\ufeff" + tokens("{word}\t{tag}\t").replace("\n\n", "\n\t\t\n").replace("\n", "\r\n"),
        tokens("{n}\t{word}\t{tag}").replace("\n\n", "\n"),
        "sentence_id\twords\tlabels\n" + tokens("{s}\t{word}\t{tag}").replace("\n\n", "\n"),
        conllu("_", "SpaceAfter=No|name={tag}"),
        conllu("_", "NER={tag}").replace("NER=O", "_"),
        conllu("_", "{tag}"),
    ],
)
def test_a_plain_layout_needs_no_option(write, name, text):
    data = read(path := write(name, text))
    assert (data.X, found(data)[1]) == (list(map(window_features, WORDS)), TAGS)
    assert found(read(path, schema=data.schema)) == (WORDS, TAGS)
    assert found(read(write("b.txt", tokens("{word}")), schema=data.schema)) == (WORDS, None)


@pytest.mark.parametrize(
    ("text", "word", "tag"),
    [
        (tokens("{n}\t{word}\t{tag}\tO", "# sent_id = 1\n"), 2, 3),
        (tokens("{n} {word} {tag} {tag}", "# sent_id = 1\n"), 2, 3),
        (tokens("{word} {tag} NN"), 1, 2),
    ],
)
def test_a_doubtful_layout_is_asked_for(write, refusal, text, word, tag):
    assert "give word_column and tag_column" in refusal(read, "a.txt", text)
    for options in ({"word_column": word, "tag_column": tag}, {"tag_column": tag}):
        data = read(path := write("a.txt", text), **options)
        assert (data.X, found(data)[1]) == (list(map(window_features, WORDS)), TAGS)
        assert found(read(path, schema=data.schema, **options)) == (WORDS, TAGS)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("line", "comment"),
    [
        ("{word} {tag}", "# comment"),
        ("{word} {tag}", "## 17"),
        ("{word}\t{tag}", "#\tcomment"),
        ("{tag} {word}", "# soup"),
        ("{word} NN {tag}", "# a remark"),
        ("{n} {word} {tag}", "# a remark"),
        ("{word},{tag}", "# by me, today"),
    ],
)
def test_a_comment_with_as_many_columns_as_a_token_is_skipped(write, line, comment):
    clean = read(write("a.conll", tokens(line) + "\n" + tokens(line).replace("Mara", "Ulm")))
    text = tokens(line, f"{comment}\n") + "\n" + tokens(line).replace("Mara", "Ulm")
    data = read(path := write("b.conll", text))
    assert (data.X, found(data), data.schema) == (clean.X, found(clean), clean.schema)
    assert found(read(path, schema=clean.schema)) == found(clean)


@pytest.mark.parametrize(
    ("text", "line"),
    [("# SYM\na DT\nthe DT\n", 1), ("a DT\n# remark\nthe DT\n", 2), ("#to do\na DT\nthe DT\n", 1)],
)
def test_a_line_that_may_be_a_token_or_a_comment_is_kept_and_named(write, text, line):
    with pytest.warns(UserWarning, match=f"line {line}: took .* remove it if it is a comment"):
        assert len(read(write("a.conll", text)).X[0]) == 3


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("line", ["# #", "# DT", "# B-N", "#ulm\thashtag"])
def test_a_first_token_may_start_with_the_mark_of_comments(write, line):
    data = read(write("a.conll", f"{line}\na DT\nthe DT\n"))
    assert [data.words[0][0], data.Y[0][0]] == line.split()


def test_a_numbered_tag_is_the_same_with_zero_decimals(write):
    assert found(read(write("a.conll", "a 1\nb 1.0\nc 0.0\nd 1\n")))[1] == [["1", "1", "0", "1"]]
    assert found(read(write("a.conll", "a 1.0\nb 1.5\n")))[1] == [["1.0", "1.5"]]


def test_parts_of_speech_before_the_words_are_asked_about(write, refusal):
    text = "DET the\nNOUN dog\n\nDET a\nNOUN cat\n"
    assert "give word_column and tag_column" in refusal(read, "a.txt", text)
    data = read(write("a.txt", text), word_column=2)
    assert found(data) == ([["the", "dog"], ["a", "cat"]], [["DET", "NOUN"]] * 2)


def test_tags_may_be_numbers(write, refusal):
    data = read(write("a.tsv", "a\t0\nb\t1\nc\t0\n\nd\t1\ne\t-100\n"))
    assert found(data) == ([[*"abc"], [*"de"]], [["0", "1", "0"], ["1", "-100"]])
    assert "give word_column" in refusal(read, "a.txt", "0\ta\n1\tb\n0\tc\n\n1\td\n0\te\n")


@pytest.mark.parametrize("name", ["a.txt", "a.tsv"])
def test_a_file_may_start_with_tokens_that_are_spaces(write, name):
    data = read(write(name, "\u3000\tO\n \tO\n\xa0\tO\nUlm\tB-LOC\n"))
    assert found(data)[0] == [["\u3000", " ", "\xa0", "Ulm"]]


def test_conll_2003_has_its_names_last(write):
    data = read(write("a.txt", "EU NNP B-NP B-ORG\nrejects VBZ B-VP O\n\n"))
    assert [window_features([("EU", "NNP", "B-NP"), ("rejects", "VBZ", "B-VP")])] == data.X
    assert found(data)[1] == [["B-ORG", "O"]]


def test_a_later_file_may_lack_the_tags_or_name_another_layout(write, refusal):
    schema = read(write("a.txt", tokens("{n}\t{word}\t{tag}\tO")), tag_column=3).schema
    assert found(read(write("b.txt", tokens("{n}\t{word}")), schema=schema)) == (WORDS, None)
    other = tokens("{word}\t{tag}")
    assert "column 2 holds tags" in refusal(read, "b.txt", other, schema=schema)
    data = read(write("b.txt", other), schema=schema, word_column=1, tag_column=2)
    assert found(data) == (WORDS, TAGS)


def test_a_token_may_hold_a_space_or_be_one(write):
    words = ["New Ulm", "\u3000", "is", "\xa0", " ", "far"]
    data = read(write("a.tsv", "".join(f"{word}\tB-LOC\n" for word in words)))
    assert found(data) == ([words], [["B-LOC"] * 6])
    assert found(read(write("c.tsv", "New Ulm\tB-LOC\n"))) == ([["New Ulm"]], [["B-LOC"]])
    words.remove(" ")
    assert found(read(write("b.tsv", "\n".join(words)), schema=data.schema)) == ([words], None)


def test_quotes_are_tokens_whether_or_not_a_spreadsheet_saved_them(write):
    for text in ('"\tO\n,\tO\n"\tO\n', '""""\tO\n","\tO\n""""\tO\n'):
        assert found(read(write("a.tsv", text)))[0] == [['"', ",", '"']]


@pytest.mark.parametrize(
    "text",
    [
        'New Ulm,B-LOC\r\n",",O\r\n,\r\nGo,O\r\n"""",O\r\n',
        'New Ulm;B-LOC\n,;O\n;\nGo;O\n"""";O\n',
        'Sentence #,Word,Tag\nSentence: 1,New Ulm,B-LOC\n,",",O\nSentence: 2,Go,O\n,"""",O\n',
    ],
)
def test_tokens_that_a_spreadsheet_saved_as_csv(write, text):
    expected = [["New Ulm", ","], ["Go", '"']], [["B-LOC", "O"], ["O", "O"]]
    assert found(read(write("a.csv", text))) == expected


def test_conllu_with_upos_and_names(write):
    path = write("a.conllu", conllu("X", "name={tag}"))
    with pytest.warns(UserWarning, match="give tag_column=10"):
        assert found(read(path))[1] == [["X"] * 3, ["X"] * 2]
    data = read(path, tag_column=10)
    assert found(data) == found(read(path, schema=data.schema)) == (WORDS, TAGS)
    assert read(write("b.conllu", conllu("X", "SpaceAfter=No")), schema=data.schema).Y is None


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"tag_column": 3}, "tag_column is 3, but the file has 2 columns"),
        ({"word_column": 0}, "word_column must be a whole number from 1 up"),
        ({"word_column": 1, "tag_column": 1}, "must differ"),
    ],
)
def test_wrong_columns_are_named(refusal, options, cause):
    assert cause in refusal(read, "a.txt", tokens("{word} {tag}"), **options)


def test_a_table_with_blank_lines_is_not_taken_for_tokens(refusal):
    assert "name the label columns" in refusal(read, "a.tsv", "x\ty\n1\t0\n\n2\t1\n3\t0\n")
