"""Opening files, and naming them in errors and warnings."""

import bz2
import gzip
import io
import lzma
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def uncompressed_name(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in _OPENERS else path


@contextmanager
def open_text(path: Path, encoding: str | None = None) -> Iterator[Iterator[str]]:
    """The lines of a plain or compressed file. A ValueError in the block gains the file's name."""
    with open_bytes(path) as content:
        try:
            stream = io.TextIOWrapper(content, encoding or "utf-8")
        except (LookupError, TypeError):
            raise ValueError(
                f"unknown encoding {encoding!r}; use a name such as latin-1, cp1252 or utf-16"
            ) from None
        try:
            yield chain([stream.readline().removeprefix("\N{BYTE ORDER MARK}")], stream)
        except UnicodeError:
            raise ValueError(
                f"not {encoding or 'UTF-8'} text; give its encoding (--encoding), such as latin-1, "
                "cp1252 or utf-16, or, if it is compressed, end its name with .gz, .bz2 or .xz"
            ) from None


@contextmanager
def open_bytes(path: Path) -> Iterator[BinaryIO]:
    """The bytes of a plain or compressed file. A ValueError in the block gains the file's name."""
    with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as content:
        try:
            yield content
        except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            raise ValueError(
                f"{path}: damaged, or not compressed as its name says ({error}); get a fresh copy"
            ) from None
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None


def line_or_row(format: str) -> str:
    return "row" if format in ("xlsx", "parquet") else "line"


def warn(path: Path, message: str) -> None:
    warnings.warn(f"{path}: {message}", stacklevel=2)


def quote(text: str) -> str:
    """A piece of a file, short and on one line."""
    return repr(text if len(text) <= 40 else text[:37] + "...")


def quote_some(texts: list[str]) -> str:
    more = f" and {len(texts) - 5} more" if len(texts) > 5 else ""
    return ", ".join(map(quote, texts[:5])) + more
