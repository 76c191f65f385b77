"""Cutting text into words, in any script."""

import unicodedata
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
_TOKEN = regex.compile(rf"{_LETTER}[{_LETTER}{_MARKS}]*|\p{{N}}+|(?=\S)\X", regex.V1)


def terms(text: str) -> list[str]:
    """The words, in lower case. A script without spaces gives its characters and their pairs.

    Stored models depend on the result, so a different tokeniser needs a new name in the schema.

    >>> terms("C++ or R? 账单")
    ['c++', 'or', 'r', '账', '单', '账单']
    """
    found = []
    for word in _WORD.finditer(unicodedata.normalize("NFKC", text).casefold()):
        characters = _CHARACTER.findall(word[1]) if word[1] else [word[0]]
        found += [*characters, *map("".join, pairwise(characters))]
    return found


def token_offsets(text: str) -> list[tuple[int, int]]:
    """The start and end of each run of letters or of digits, and of each other character.

    In a script without spaces, every character is a token. Stored taggers depend on the result.

    >>> token_offsets("Ulm, 3kg")
    [(0, 3), (3, 4), (5, 6), (6, 8)]
    """
    return [token.span() for token in _TOKEN.finditer(text)]
