"""Which columns of a token file hold the inputs and the tags. Here columns count from 0."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain, groupby, pairwise
from operator import itemgetter

from jssvm.datasets.dataset import Schema
from jssvm.datasets.tokens import Columns
from jssvm.labels.entities import mark_entities

_ASK = "give word_column and tag_column, counted from 1"
_PLACE = re.compile(r"[a-z]?\d+(?:[-_.:][a-z]?\d+)*")  # of a token, such as 3, w3 or 1-3


def training_layout(
    sentences: list[Columns], word: int | None, tag: int | None
) -> tuple[list[int], int]:
    """The input columns (the word's and those after it, up to the tag's) and the tag's column."""
    width = len(sentences[0])
    if width < 2:
        raise ValueError("no labels: put each token's tag after it, on the same line")
    check_columns(width, word, tag)
    counts = [Counter(chain.from_iterable(each)) for each in zip(*sentences, strict=True)]
    free = [column for column in range(width) if column not in (word, tag)]
    is_guess = tag is None
    if tag is None:
        tag = _tag_column(counts, free)
    if word is None:
        others = [column for column in free if column != tag]
        word = next((c for c in others if not _keeps_count(sentences, c)), others[0])
        # A file has more distinct words than tags, unless its words are letters or DNA bases.
        are_letters = max(map(len, counts[word])) == 1 and not all(map(str.isdecimal, counts[word]))
        if is_guess and not are_chunk_tags(counts[tag]) and not are_letters:
            varied = max(len(counts[column]) for column in others if column >= word)
            if len(counts[tag]) > varied:
                raise ValueError(f"the last column varies too much to be the tags; {_ASK}")
    return list(range(word, tag if tag > word else width)), tag


def later_layout(
    sentences: list[Columns], word: int | None, tag: int | None, schema: Schema
) -> tuple[list[int], int | None]:
    """The same columns in a later file, which has the training file's layout and may lack tags."""
    width, count = len(sentences[0]), schema["token_columns"]
    first, trained_tag = schema.get("word_column", 1) - 1, schema.get("tag_column", count + 1) - 1
    trained_width = schema.get("width", count + 1)
    if word not in (None, first) or tag not in (None, trained_tag):
        check_columns(width, word, tag)
        first = int(tag == 0) if word is None else word
    elif width == trained_width:
        tag = trained_tag
    elif width in (count, trained_width - 1, first + count):
        first, tag = 0 if width == count else first - (trained_tag < first), None
    else:
        first = width  # no layout fits
    inputs = list(range(first, first + count))
    if inputs[-1] >= width or tag in inputs:
        raise ValueError(
            f"has {width} columns, but the training file had {trained_width} with the tag; for "
            f"another layout, {_ASK}; if each line is a sentence, give format=text"
        )
    words = Counter(chain.from_iterable(sentence[first] for sentence in sentences))
    is_doubtful = word is None and "word_column" in schema and any("-" in each for each in words)
    if is_doubtful and are_chunk_tags(words):
        raise ValueError(f"column {first + 1} holds tags, where training had words; {_ASK}")
    return inputs, tag


def split_by_first_column(columns: Columns) -> list[Columns]:
    """The sentences of a file without blank lines, if its first column counts tokens or them."""
    first = columns[0]
    # A sentence's name may stand only beside its first token.
    named = [(place, cell) for place, cell in enumerate(first) if cell]
    starts = [next(run)[0] for _, run in groupby(named, itemgetter(1))]
    if len(starts) > len({*first} - {""}):
        # Values come back, so they can only be the places of tokens.
        starts = [place for place, cell in named if cell == first[0]]
        starts = starts if all(_rises(first[a:b]) for a, b in pairwise(starts)) else []
    if starts[:1] != [0] or 2 * len(starts) > len(first):
        return [columns]
    return [[column[a:b] for column in columns] for a, b in pairwise([*starts, len(first)])]


def check_columns(width: int, word: int | None, tag: int | None) -> None:
    for name, column in (("word_column", word), ("tag_column", tag)):
        if column is not None and column >= width:
            raise ValueError(f"{name} is {column + 1}, but the file has {width} columns")


def are_chunk_tags(counts: Counter[str]) -> bool:
    """Whether the tags follow a scheme such as BIO, or O is the commonest of them."""
    return mark_entities(counts) or counts["O"] == max(counts.values())


def _tag_column(counts: list[Counter[str]], free: list[int]) -> int:
    """The last column, unless the only chunk tags come before the words."""
    chunked = [column for column in free if are_chunk_tags(counts[column])]
    last = free[-1]
    if len(chunked) == 1 and all(all(map(str.isdecimal, counts[c])) for c in range(chunked[0])):
        return chunked[0]
    *earlier, types = [{tag[2:] for tag in counts[c]} - {""} for c in chunked or [last]]
    # CoNLL-2003 has phrases and then names. Layers of nested names share their types.
    nested = any(other and (not types or types & other) for other in earlier)
    if nested or (chunked and chunked[-1] != last):
        places = " and ".join(str(column + 1) for column in sorted({*chunked, last}))
        raise ValueError(f"columns {places} could each be the tags; {_ASK}")
    return last


def _keeps_count(sentences: list[Columns], column: int) -> bool:
    """Whether a column has the place of each token, or the name of its sentence or document."""
    every = [sentence[column] for sentence in sentences]
    is_constant = all(len({*cells} - {""}) == 1 for cells in every) and max(map(len, every)) > 1
    return is_constant or all(map(_rises, every))


def _rises(cells: Sequence[str]) -> bool:
    places = (list(map(int, re.findall(r"\d+", cell))) for cell in cells)
    return all(map(_PLACE.fullmatch, cells)) and all(a < b for a, b in pairwise(places))
