"""The container: a ZIP file of one JSON document and NumPy arrays."""

import contextlib
import io
import json
import os
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

import jssvm
from jssvm.storage import destinations
from jssvm.storage.destinations import FileKind, FilePath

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


def document_at(path: FilePath) -> dict[str, Any]:
    """The document alone, whatever its kind and version; empty if `path` holds none."""
    with contextlib.suppress(*_DAMAGE), zipfile.ZipFile(os.path.expanduser(path)) as archive:
        return dict(json.loads(archive.read(_DOCUMENT)))
    return {}


def _file_kind(kind: str) -> FileKind:
    return FileKind(kind, lambda path: document_at(path).get("format") == f"jssvm-{kind}")


def check_writable(path: FilePath, kind: str) -> None:
    """Raises the OSError that `write` would, and leaves nothing behind."""
    destinations.check_writable(path, _file_kind(kind))


def write(
    path: FilePath, kind: str, content: dict[str, Any], arrays: list[np.ndarray], *, compress: bool
) -> None:
    """Writes a new file, or replaces an empty one or one of the same kind."""
    header = {"format": f"jssvm-{kind}", "version": VERSION, "written_by": jssvm.__version__}
    method = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    with (
        destinations.replacing(path, _file_kind(kind)) as stream,
        zipfile.ZipFile(stream, "w", method, compresslevel=1) as archive,
    ):
        archive.writestr(_DOCUMENT, json.dumps(header | content, allow_nan=False))
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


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
