"""Cutting text into words, in any script."""

import unicodedata
from collections.abc import Collection
from itertools import pairwise

import regex

# Chinese, Japanese, and the scripts of South-East Asia, which put no space between words.
_UNSPACED = r"[[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Line_Break=Complex_Context}]--\p{M}]"
_MARKS = r"\p{M}\u200c\u200d"  # with the joiners that Persian and Indic words hold
_LETTER = rf"[\p{{L}}--{_UNSPACED}]"
_CHARACTER = regex.compile(rf"{_UNSPACED}\p{{M}}*", regex.V1)
_WORD = regex.compile(
    rf"((?:{_CHARACTER.pattern})+)"
    rf"|{_LETTER}(?:\+\+|#(?!{_LETTER}))"  # C++ and F#
    rf"|[{_LETTER}\p{{N}}_][{_LETTER}\p{{N}}_{_MARKS}]*"
    r"|\p{Emoji_Presentation}",
    regex.V1,
)
# Digits are cut from letters, since a span may hold only the 3 of 3kg.
_RUN = rf"{_LETTER}[{_LETTER}{_MARKS}]*|\p{{N}}+"
_PART = rf"[{_LETTER}\p{{N}}][{_LETTER}\p{{N}}{_MARKS}]*"
_CLITIC = r"['’](?:s|d|m|re|ve|ll)\b"  # English corpora cut these off, as in Ann 's
_JOINT = rf"[-./&_]|(?!{_CLITIC})['’]|(?<=\d)[,:](?=\d)"
# Stored taggers depend on these, so a different way to cut needs a new name.
_TOKENIZERS = {
    name: regex.compile(rf"{pattern}|(?=\S)\X", regex.V1)
    for name, pattern in {
        "runs": _RUN,
        "words": rf"(?:{_LETTER}\.){{2,}}|(?<=\w){_CLITIC}|{_PART}(?:(?:{_JOINT}){_PART})*",
        "spaces": r"\S+",
    }.items()
}
# Words that show a corpus was cut only at spaces: they end in a mark, or are in an unspaced script.
_UNCUT = regex.compile(rf"\w[,;:]$|{_CHARACTER.pattern}{_UNSPACED}", regex.V1)
_ZERO_DECIMALS = regex.compile(r"(?<=^-?\d+)\.00?$")  # 1.000 may be a thousand
_STRAY_SHARE = 0.005  # this share of a corpus's distinct words may be errors of its tokeniser


def without_zero_decimals(word: str) -> str:
    """1 for 1.0, which is how pandas writes whole numbers in a column that has gaps."""
    return _ZERO_DECIMALS.sub("", word) if word.endswith("0") else word


def terms(text: str) -> list[str]:
    """The words, in lower case. A script without spaces gives its characters and their pairs.

    Stored models depend on the result, so a different tokeniser needs a new name in the schema.

    Examples:
        >>> terms("C++ or R? 账单")
        ['c++', 'or', 'r', '账', '单', '账单']
    """
    found = []
    for word in _WORD.finditer(unicodedata.normalize("NFKC", text).casefold()):
        characters = _CHARACTER.findall(word[1]) if word[1] else [word[0]]
        found += [*characters, *map("".join, pairwise(characters))]
    return found


def token_offsets(text: str, tokenizer: str = "runs") -> list[tuple[int, int]]:
    """The start and end of each token.

    "runs" gives runs of letters, runs of digits and single other characters; in a script without
    spaces, every character is a token. "words" also keeps F-16, 1,000 and U.S. whole. "spaces" cuts
    only at white space.

    Examples:
        >>> token_offsets("Ulm, 3kg"), token_offsets("Ulm, 3kg", "words")
        ([(0, 3), (3, 4), (5, 6), (6, 8)], [(0, 3), (3, 4), (5, 8)])
    """
    return [token.span() for token in _TOKENIZERS[tokenizer].finditer(text)]


def tokenizer_of(words: Collection[str]) -> str:
    """The name of the tokenizer that best matches a corpus with these distinct words."""
    strays = _STRAY_SHARE * len(words)
    if sum(_UNCUT.search(word) is not None for word in words) > strays:
        return "spaces"
    several = sum(_TOKENIZERS["runs"].fullmatch(word) is None for word in words)
    return "words" if several > strays else "runs"
