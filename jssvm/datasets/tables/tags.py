"""A column that lists each row's tags, as people type lists and as programs print them."""

import ast
import contextlib
import json
import re

from jssvm.datasets.dataset import Schema
from jssvm.datasets.files import quote, warn
from jssvm.datasets.tables.table import Table, fold_word
from jssvm.datasets.words import without_zero_decimals
from jssvm.labels.unknown_marks import marks_among

_BETWEEN_TAGS = ",;|\n\t\N{FULLWIDTH COMMA}\N{FULLWIDTH SEMICOLON}"
_OTHER_MARKS = " #_/+、"  # which join tags in some files, and are part of a tag in others
_NO_TAG = {"", "-", "none", "null", "nan", "na", "n/a", "#n/a", "<na>", "character(0)"}
_QUOTED = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
# Lists, sets and tuples of Python, JSON, NumPy, PyTorch, R and SQL, and quoted tags alone.
_LIST = re.compile(
    r"(?:\w+\()?[\[{](.*)[\]}](?:, \w+=\S+)*\)?"
    rf"|(?:set|frozenset|c)?\(((?:{_QUOTED}|[^()])*+)\)|((?:{_QUOTED}[\s,;|]*)++)",
    re.DOTALL,
)
_OPEN_LIST = re.compile(r"""[\[{(]['"]|[\[{][^\]}]*$""")
_NUMPY_SCALAR = re.compile(rf"np\.\w+\(({_QUOTED}|[^()]*)\)")
_MAPPING = re.compile(rf"[\[\s]*\{{\s*{_QUOTED}\s*:")
_ITEM = re.compile(rf"u?({_QUOTED})|[“‘](.*?)[”’](?!\w)|([^\s\[\],;|][^\n\[\],;|]*)")
_NUMBERS = re.compile(r"-?\d+\.?(?:\s+-?\d+\.?)*\s*")  # as NumPy prints them
_IN_ANGLES = re.compile(r"<([^<>]+)>")  # as Stack Exchange exports them


def tag_names(table: Table, column: int, separator: str | None) -> list[str]:
    """Each tag as it is first spelled, in alphabetical order."""
    rows, name = _split_column(table, column, separator), quote(table.names[column])
    spelling = {fold_word(tag): tag for row in reversed(rows) for tag in reversed(row)}
    spelling |= {tag: tag for row in rows for tag in row if tag.isdecimal()}  # 1 rather than 1.0
    # Beside another tag, NA is North America or the like.
    beside_others = {fold_word(tag) for row in rows if len(row) > 1 for tag in row}
    tags = spelling.keys() - (_NO_TAG - ({"na"} & beside_others))
    tags -= marks_among(tags)
    if not tags:
        raise ValueError(f"no labels: column {name} is empty")
    if tags <= {"0", "1", "true", "false"} and (
        len(set(map(len, rows))) == 1 and any(len(set(row)) < len(row) for row in rows)
    ):
        raise ValueError(
            f"column {name} holds a 0 or 1 for every label; list only the labels that are on, "
            "or give each label a column"
        )
    for mark in _OTHER_MARKS if not (separator or beside_others) else ():
        for tag in [tag for tag in sorted(tags) if mark in tag and tags & {*tag.split(mark)}][:1]:
            warn(
                table.path,
                f"took {quote(spelling[tag])} for one tag; if it is several, give "
                f"tag_separator={mark!r}",
            )
    return [spelling[key] for key in sorted(tags)]


def tags_by_row(table: Table, column: int, schema: Schema) -> list[list[str]]:
    """Each row's tags, spelt as in the training file."""
    known = {fold_word(name): name for name in schema["label_names"]}
    no_tag = _NO_TAG - known.keys()
    return [
        [
            known.get(key, without_zero_decimals(tag))
            for tag in row
            if (key := fold_word(tag)) not in no_tag
        ]
        for row in _split_column(table, column, schema.get("tag_separator"))
    ]


def tag_cell(tags: list[str], separator: str | None) -> str:
    """A cell that is read back as these tags."""
    joined = (separator or ", ").join(tags)
    with contextlib.suppress(ValueError):
        if _split(joined, separator) == tags:
            return joined
    return json.dumps(tags, ensure_ascii=False)


def _split_column(table: Table, column: int, separator: str | None) -> list[list[str]]:
    rows = []
    for row, cell in enumerate(table.texts(column)):
        try:
            rows.append(_split(cell, separator))
        except ValueError as error:
            raise ValueError(f"{table.place(row, column)}: {error}") from None
    return rows


def _split(cell: str, separator: str | None) -> list[str]:
    def cut(text: str) -> list[str]:
        return text.split(separator) if separator else re.split(f"[{_BETWEEN_TAGS}]", text)

    cell = _NUMPY_SCALAR.sub(r"\1", cell)
    if _MAPPING.match(cell):
        tags = _inside(_literal(cell))
    elif listed := _LIST.fullmatch(cell):
        tags = []
        for quoted, curly, bare in _ITEM.findall("".join(listed.groups(""))):
            if quoted or curly:
                tags.append(curly or str(_literal(quoted)))
            elif _NUMBERS.fullmatch(bare):
                tags += bare.replace(".", "").split()
            else:
                tags += cut(bare)
    elif _OPEN_LIST.match(cell):
        raise ValueError(f"the list {quote(cell)} is not closed; it may have been cut short")
    else:
        tags = cut(cell) if _IN_ANGLES.sub("", cell) else _IN_ANGLES.findall(cell)
    return list(filter(None, map(str.strip, tags)))


def _literal(text: str) -> object:
    for parse in (json.loads, ast.literal_eval):
        with contextlib.suppress(ValueError, SyntaxError, TypeError):
            return parse(text)
    raise ValueError(f"{quote(text)} is neither JSON nor Python; write the tags as a list")


def _inside(value: object) -> list[str]:
    """The tags in a structure such as Label Studio's {"choices": ["a"]}."""
    if isinstance(value, list | tuple):
        return [tag for item in value for tag in _inside(item)]
    if not isinstance(value, dict):
        return [str(value)]
    if all(is_on in (0, 1) for is_on in value.values()):
        return [str(tag) for tag, is_on in value.items() if is_on]
    if len(value) > 1:
        raise ValueError(f"cannot tell the tags in {quote(str(value))}; write them as a list")
    return _inside(list(value.values()))
