import hashlib
import io
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from jssvm.datasets import download, load
from jssvm.datasets.download import Source, fetch
from jssvm.datasets.formats.webkb import read_linked_pages


@pytest.fixture
def serve(tmp_path, monkeypatch, write):
    """Publishes a file on a loopback server, with an empty cache and no JSSVM_DATA."""
    monkeypatch.delenv("JSSVM_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "_cache_folder", lambda: tmp_path / "cache")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

        def publish(name, content):
            write(f"site/{name}", content)
            return f"http://127.0.0.1:{server.server_port}/{name}"

        yield publish
        server.shutdown()


def publish_flags(serve, test_rows=65):
    names = [f"a{column}" for column in range(26)]
    header = "@relation r\n" + "".join(f"@attribute {name} real\n" for name in names) + "@data\n"
    row = "2," * 19 + "1,0,0,0,0,0,1\n"
    xml = "<labels>" + "".join(f'<label name="{name}"/>' for name in names[19:]) + "</labels>"
    for name, text in {
        "flags.xml": xml,
        "flags-train.arff": header + row * 129,
        "flags-test.arff": header + row * test_rows,
    }.items():
        sha256 = hashlib.sha256(text.encode()).hexdigest()
        download.SOURCES[f"flags/{name}"] = Source(serve(name, text), sha256)


def test_a_download_serves_offline_and_as_a_data_folder(serve, tmp_path, monkeypatch):
    publish_flags(serve)
    train, _ = load("flags")
    assert train.Y[0].tolist() == [1, 0, 0, 0, 0, 0, 1]
    download.SOURCES.clear()
    np.testing.assert_array_equal(load("flags")[0].X, train.X)
    monkeypatch.setenv("JSSVM_DATA", str((tmp_path / "cache").rename(tmp_path / "moved")))
    np.testing.assert_array_equal(load("Flags")[0].X, train.X)


def test_a_wrong_checksum_keeps_nothing(serve, tmp_path):
    download.SOURCES["x/a.txt"] = Source(serve("a.txt", "changed"), "0" * 64)
    with pytest.raises(OSError, match="SHA256"):
        fetch("x/a.txt")
    assert not list((tmp_path / "cache/x").iterdir())


def test_a_wrong_shape_is_refused(serve):
    publish_flags(serve, test_rows=64)
    with pytest.raises(ValueError, match=r"flags-test.arff: expected .*\(65, 19, 7\), found \(64"):
        load("flags")


def test_a_failed_download_says_which_file_to_put_where(serve, tmp_path):
    url = serve("a.txt", "") + ".gone"
    download.SOURCES["x/a.txt"] = Source(url)
    with pytest.raises(OSError, match="404") as caught:
        fetch("x/a.txt")
    assert f"save {url} as {tmp_path / 'cache/x/a.txt'}" in str(caught.value)


def test_nothing_is_downloaded_when_the_data_folder_is_set(serve, tmp_path, monkeypatch):
    publish_flags(serve)
    monkeypatch.setenv("JSSVM_DATA", str(tmp_path))
    with pytest.raises(FileNotFoundError, match="JSSVM_DATA has no flags/flags.xml; save http"):
        load("flags")


def test_a_file_is_taken_from_its_archive_and_a_bad_archive_is_not_kept(serve):
    download.SOURCES["x/a.cites.gz"] = Source(serve("all.tgz", "<html>"), archived=True)
    with pytest.raises(OSError, match="save a.cites from http"):
        fetch("x/a.cites.gz")
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        member = tarfile.TarInfo("../../a.cites")
        member.size = 3
        archive.addfile(member, io.BytesIO(b"p q"))
    serve("all.tgz", packed.getvalue())
    assert fetch("x/a.cites.gz").read_text() == "p q"


def test_mediamill10_keeps_the_most_frequent_training_labels(write, tmp_path, monkeypatch):
    monkeypatch.setenv("JSSVM_DATA", str(tmp_path))
    frequent = "2,3,4,5,6,7,8,9,10,12 120:1\n"
    write("mediamill/train-exp1.svm", frequent * 30990 + "1,11 1:1\n" * 3)
    write("mediamill/test-exp1.svm", "1 1:1\n" * 12913 + "1,12 2:5\n")
    train, test = load("mediamill10")
    assert train.X.shape == (30990, 120)
    assert train.label_names == frequent.split()[0].split(",")
    assert (test.X[:, 1].tolist(), test.Y.tolist()) == ([5], [[0] * 9 + [1]])


def test_linked_pages_lose_self_links_and_repeats(write):
    content = write("a.content", "p\t1\t0\tstaff\nq\t0\t1\tcourse\nr\t1\t1\tstaff\n")
    words, edges, classes = read_linked_pages(content, write("a.cites", "q p\np q\nr r\np r\n"))
    assert (words.tolist(), edges.tolist()) == ([[1, 0], [0, 1], [1, 1]], [[1, 0], [0, 2]])
    assert classes.tolist() == ["staff", "course", "staff"]


@pytest.mark.parametrize(
    ("name", "fold", "cause"),
    [
        ("scenery", None, "choose from bibtex"),
        ("scene", 1, "has no folds"),
        ("ocr", 10, "from 0 to 9"),
        ("webkb", "yale", "cornell, texas"),
    ],
)
def test_unknown_names_and_folds(name, fold, cause):
    with pytest.raises(ValueError, match=cause):
        load(name, fold=fold)
