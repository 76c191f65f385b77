"""Writing files safely: only a file of jssvm's is replaced, and only by a complete one."""

import contextlib
import itertools
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

FilePath = str | os.PathLike[str]


class FileKind(NamedTuple):
    """A kind of file that jssvm writes."""

    name: str
    recognises: Callable[[Path], bool]


def resolved(path: FilePath) -> Path:
    """The file that `path` leads to, through `~` and links."""
    return Path(os.path.realpath(os.path.expanduser(path)))


def holds_data(path: FilePath) -> bool:
    """Whether replacing it would lose anything. An empty file, as from `mktemp`, holds none."""
    target = resolved(path)
    return target.is_file() and target.stat().st_size > 0


def unused_beside(path: FilePath, word: str) -> Path:
    """For `a.ext`, the first of `a.WORD.ext`, `a.WORD-2.ext` … that does not exist."""
    given = Path(os.path.expanduser(path))
    words = itertools.chain([word], (f"{word}-{number}" for number in itertools.count(2)))
    names = (given.with_name(f"{given.stem}.{each}{given.suffix}") for each in words)
    return next(name for name in names if not os.path.lexists(name))


def check_writable(path: FilePath, kind: FileKind) -> None:
    """Raises the OSError that `replacing` would, and leaves nothing behind."""
    with _draft(path, kind):
        pass


@contextlib.contextmanager
def replacing(path: FilePath, kind: FileKind) -> Iterator[BinaryIO]:
    """Fills a draft, then renames it, so that `path` holds the old file or all of the new one."""
    with _draft(path, kind) as draft:
        with draft.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        target = resolved(path)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


@contextlib.contextmanager
def _draft(path: FilePath, kind: FileKind) -> Iterator[Path]:
    """A new empty file beside `path`. An OSError in the block names `path`, not the draft."""
    target = resolved(path)
    draft = target.parent / f".jssvm-{secrets.token_hex(6)}.tmp"
    try:
        if target.exists() and not target.is_file():
            raise OSError("it is a folder or a device, not a file")
        if target.exists() and not os.access(target, os.W_OK):
            raise PermissionError("it is read-only")
        if holds_data(target) and not kind.recognises(target):
            raise FileExistsError(
                f"it exists and is not a jssvm {kind.name}; choose another path, or delete it"
            )
        draft.touch(exist_ok=False)
        try:
            yield draft
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise type(error)(f"cannot write {path}: {error.strerror or error}") from None
