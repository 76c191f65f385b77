"""Where the files of the named data sets come from, and finding or fetching them."""

import os
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

from jssvm.datasets.checksums import SHA256
from jssvm.datasets.files import uncompressed_name

_GITHUB = "https://raw.githubusercontent.com"
_MULAN = "tsoumakas/mulan/43f6389095ad71984264db4387a8074b22bc7d4a/data/multi-label"
# The repository, commit and path of each folder that is not Mulan's.
_ON_GITHUB = {
    "citations": "inukshuk/anystyle/c6f5fb2fa6e8ce9456ad1e1e88d6bba5f3d7731d/res/parser",
    "conll2002": "patverga/torch-ner-nlp-from-scratch/"
    "e577320ee6ed7417137e5309d370d9274009cc2d/data/conll2002",
    "crossner": "zliucr/CrossNER/2e7ba2a7798c961e3f29fbc51252c5a8d40224bf/ner_data",
    "e2e": "tuetschek/e2e-dataset/ab0d967dd5729ce455ef14ba9ffafc456a335264",
    "imdb": "Waikato/meka/f9ffe231/src/main/data",
    "projects": "GokuMohandas/Made-With-ML/1042a2a4888f7a4ea9387be18ee4e3f1ca59c3b8/datasets",
    "ud-english-pud": "UniversalDependencies/UD_English-PUD/"
    "f16eba4ae7f3d161870ed320676c5088b8fa476c",
}
_LIBSVM = "https://www.csie.ntu.edu.tw/~cjlin/libsvmtools/datasets/multilabel"
_CONLL = "https://www.clips.uantwerpen.be/conll2000/chunking"
_WEBKB = "https://linqs-data.soe.ucsc.edu/public/lbc/WebKB.tgz"
_TIMEOUT_SECONDS = 30

SCHOOLS = ("cornell", "texas", "washington", "wisconsin")


@dataclass(frozen=True)
class Source:
    url: str
    sha256: str | None = None
    archived: bool = False  # the address is that of a tar file which holds this one


def _sources() -> dict[str, Source]:
    sources = {}
    for name, sha256 in SHA256.items():
        folder, file = name.removesuffix(".gz").split("/")
        path = file.replace("-", "/") if folder == "crossner" else file
        home = _ON_GITHUB.get(folder, f"{_MULAN}/{folder}")
        sources[name] = Source(f"{_GITHUB}/{home}/{path}", sha256)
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
    """The file's path under JSSVM_DATA or, if that is not set, in the cache of downloads."""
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

    downloader = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)
    if not source.archived:
        pooch.retrieve(source.url, source.sha256, path.name, path.parent, downloader=downloader)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        archive = pooch.retrieve(source.url, source.sha256, path=folder, downloader=downloader)
        # Not pooch.Untar: on Python 3.11 it writes a member named ../x outside the folder.
        with tarfile.open(archive) as members:
            for member in members:
                if member.isfile() and (stream := members.extractfile(member)):
                    (file := Path(folder, "member")).write_bytes(stream.read())
                    file.replace(path.with_name(Path(member.name).name))
    if not path.is_file():
        raise ValueError(f"the archive has no {path.name}")
