"""Where the files of the named data sets come from, and finding or fetching them."""

import os
import tarfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from jssvm.datasets.checksums import CONLL2002_SHA256, IMDB_SHA256, MULAN_SHA256, PUD_SHA256
from jssvm.datasets.files import uncompressed_name

_MULAN = (
    "https://raw.githubusercontent.com/tsoumakas/mulan/"
    "43f6389095ad71984264db4387a8074b22bc7d4a/data/multi-label"
)
_LIBSVM = "https://www.csie.ntu.edu.tw/~cjlin/libsvmtools/datasets/multilabel"
_CONLL = "https://www.clips.uantwerpen.be/conll2000/chunking"
_MEKA = "https://raw.githubusercontent.com/Waikato/meka/f9ffe231/src/main/data"
_CONLL2002 = (
    "https://raw.githubusercontent.com/patverga/torch-ner-nlp-from-scratch/"
    "e577320ee6ed7417137e5309d370d9274009cc2d/data/conll2002"
)
_PUD = (
    "https://raw.githubusercontent.com/UniversalDependencies/UD_English-PUD/"
    "f16eba4ae7f3d161870ed320676c5088b8fa476c/en_pud-ud-test.conllu"
)
_WEBKB = "https://linqs-data.soe.ucsc.edu/public/lbc/WebKB.tgz"
_TIMEOUT_SECONDS = 30

SCHOOLS = ("cornell", "texas", "washington", "wisconsin")


@dataclass(frozen=True)
class Source:
    url: str
    sha256: str | None = None
    archived: bool = False  # the address is that of a tar file which holds this one


def _sources() -> dict[str, Source]:
    sources = {name: Source(f"{_MULAN}/{name}", sha256) for name, sha256 in MULAN_SHA256.items()}
    sources["imdb/Imdb.arff.bz2"] = Source(f"{_MEKA}/Imdb.arff.bz2", IMDB_SHA256)
    sources["ud-english-pud/en_pud-ud-test.conllu.gz"] = Source(_PUD, PUD_SHA256)
    for file, sha256 in CONLL2002_SHA256.items():
        sources[f"conll2002/{file}.gz"] = Source(f"{_CONLL2002}/{file}", sha256)
    sources["ocr/letter.data.gz"] = Source("http://ai.stanford.edu/~btaskar/ocr/letter.data.gz")
    for part in ("train", "test"):
        reuters = f"rcv1subset_topics_{part}_1.svm.bz2"
        mediamill = f"mediamill/{part}-exp1.svm.bz2"
        sources[f"reuters/{reuters}"] = Source(f"{_LIBSVM}/{reuters}")
        sources[mediamill] = Source(f"{_LIBSVM}/{mediamill}")
        sources[f"conll2000/{part}.txt.gz"] = Source(f"{_CONLL}/{part}.txt.gz")
    for school in SCHOOLS:
        for kind in ("content", "cites"):
            sources[f"webkb/{school}.{kind}.gz"] = Source(_WEBKB, archived=True)
    return sources


SOURCES = _sources()


def fetch(name: str) -> Path:
    """A file under JSSVM_DATA if that is set; otherwise in the cache, downloaded on first use."""
    own_folder = os.environ.get("JSSVM_DATA")
    path = (Path(own_folder).expanduser() if own_folder else _cache_folder()) / name
    for candidate in (path, uncompressed_name(path)):
        if candidate.is_file():
            return candidate
    source = SOURCES.get(name)
    if source is None:
        raise FileNotFoundError(f"{name} has no public address; put your copy at {path}")
    if not source.url.endswith(path.suffix):
        path = uncompressed_name(path)
    origin = f"{path.name} from {source.url}" if source.archived else source.url
    if own_folder:
        raise FileNotFoundError(
            f"JSSVM_DATA has no {name}; save {origin} as {path}, or unset JSSVM_DATA to download it"
        )
    try:
        _download(source, path)
    except (OSError, ValueError, EOFError, tarfile.TarError) as error:
        cause = " ".join(str(error).split())
        raise OSError(f"could not download {name}; save {origin} as {path} ({cause})") from None
    return path


def _cache_folder() -> Path:
    import pooch

    return Path(pooch.os_cache("jssvm"))


def _download(source: Source, path: Path) -> None:
    import pooch

    target = path.with_name(PurePosixPath(source.url).name) if source.archived else path
    downloader = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)
    pooch.retrieve(source.url, source.sha256, target.name, target.parent, downloader=downloader)
    if source.archived:
        try:
            _extract(target, path)
        except (EOFError, ValueError, tarfile.TarError):
            # With no checksum to fail, a bad archive would never be fetched again.
            target.unlink()
            raise


def _extract(archive: Path, path: Path) -> None:
    """Take one file by its name alone, so that no path in the archive is ever written to."""
    with tarfile.open(archive) as members:
        for member in members:
            wanted = member.isfile() and PurePosixPath(member.name).name == path.name
            if wanted and (stream := members.extractfile(member)):
                partial = path.with_name(f"{path.name}.{os.getpid()}.part")
                partial.write_bytes(stream.read())
                partial.replace(path)
                return
    raise ValueError(f"the archive has no {path.name}")
