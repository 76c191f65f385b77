"""The container: a ZIP file of one JSON document and NumPy arrays, replaced only when whole."""

import contextlib
import io
import json
import os
import secrets
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import jssvm

VERSION = 1
_DOCUMENT = "jssvm.json"
# What the ZIP, JSON and NumPy readers, and the constructors after them, raise for wrong bytes.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)

FilePath = str | os.PathLike[str]


def _target(path: FilePath) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


@contextlib.contextmanager
def _draft(path: FilePath) -> Iterator[Path]:
    """A new empty file beside `path`. An OSError in the block names `path`, not the draft."""
    target = _target(path)
    draft = target.parent / f".jssvm-{secrets.token_hex(6)}.tmp"
    try:
        if target.exists() and not target.is_file():
            raise OSError("it is a folder or a device, not a file")
        if target.exists() and not os.access(target, os.W_OK):
            raise PermissionError("it is read-only")
        draft.touch(exist_ok=False)
        try:
            yield draft
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise type(error)(f"cannot write {path}: {error.strerror or error}") from None


def check_writable(path: FilePath) -> None:
    """Raises the OSError that `write` would, and leaves nothing behind."""
    with _draft(path):
        pass


def write(
    path: FilePath, kind: str, content: dict[str, Any], arrays: list[np.ndarray], *, compress: bool
) -> None:
    """Writes a draft, then renames it, so that `path` holds the old file or all of the new one."""
    header = {"format": f"jssvm-{kind}", "version": VERSION, "written_by": jssvm.__version__}
    method = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    with _draft(path) as draft:
        with draft.open("wb") as stream:
            with zipfile.ZipFile(stream, "w", method, compresslevel=1) as archive:
                archive.writestr(_DOCUMENT, json.dumps(header | content, allow_nan=False))
                for number, array in enumerate(arrays):
                    with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                        np.save(member, array, allow_pickle=False)
            stream.flush()
            os.fsync(stream.fileno())
        target = _target(path)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


@contextlib.contextmanager
def reporting_damage(path: FilePath, kind: str) -> Iterator[None]:
    """Turns whatever the block raises over a file's content into one ValueError."""
    try:
        yield
    except _DAMAGE as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is damaged, or is not a jssvm {kind} ({cause})") from None


def read(path: FilePath, kind: str) -> tuple[dict[str, Any], list[np.ndarray]]:
    """The document and the arrays, with their checksums verified."""
    with open(os.path.expanduser(path), "rb") as stream:
        with reporting_damage(path, kind):
            archive = zipfile.ZipFile(stream)
            document = json.loads(archive.read(_DOCUMENT))
            found, newer = document["format"], document["version"] > VERSION
        if found != f"jssvm-{kind}":
            raise ValueError(f"{path} is a {found}, not a jssvm-{kind}")
        if newer:
            raise ValueError(
                f"{path} has format version {document['version']}, from a newer jssvm "
                f"({document.get('written_by')}); this one reads up to {VERSION}: upgrade jssvm"
            )
        with reporting_damage(path, kind):
            members = (f"{number}.npy" for number in range(len(archive.namelist()) - 1))
            streams = (io.BytesIO(archive.read(member)) for member in members)
            return document, [np.load(raw, allow_pickle=False) for raw in streams]
