import bz2
import gzip
import lzma
import os
import threading

import pytest

from jssvm.datasets import read

TABLE = "a,y\n2,1\n"
ARFF = "@relation 'r: -C 1'\n@attribute y {0,1}\n@attribute a real\n@data\n1,2\n"


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("BZ2", bz2), ("xz", lzma)])
def test_compressed_files_whole_and_cut_short(write, refusal, suffix, module):
    packed = module.compress(TABLE.encode())
    assert read(write(f"a.CSV.{suffix}", packed), labels="y").X.tolist() == [[2]]
    assert "damaged" in refusal(read, f"a.csv.{suffix}", packed[:-9], labels="y")
    assert "not compressed" in refusal(read, f"a.csv.{suffix}", TABLE * 9, labels="y")


@pytest.mark.parametrize("encoding", ["latin-1", "cp1252", "utf-16"])
@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("año,y\n2,1\n", {"labels": "y"}),
        (ARFF.replace(" a ", " año "), {}),
        ("año NC O\n\nva VM O\n", {}),
        ("O\tw=año\n", {}),
        ("1 1:2 # año\n", {}),
    ],
)
def test_other_encodings_are_asked_for(write, refusal, text, options, encoding):
    assert "--encoding" in refusal(read, "a.txt", text.encode(encoding), **options)
    found = read(write("a.txt", text.encode(encoding)), encoding=encoding, **options)
    expected = read(write("b.txt", text), **options)
    assert (found.schema, str(found.X)) == (expected.schema, str(expected.X))


def test_the_first_lines_or_the_option_decide_when_the_name_does_not(write):
    assert read(write("a.txt", ARFF)).X.tolist() == [[2]]
    schema = read(write("a.txt", TABLE), labels="y").schema
    assert read(write("b.txt", "a\n5\n"), schema=schema).X.tolist() == [[5]]
    assert read(write("a.csv", ARFF), format="ARFF").X.tolist() == [[2]]


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("a.txt", {}, "cannot tell the format"),
        ("a.csv", {}, "no labels"),
        ("a.xlsx", {}, "not a workbook"),
        ("a.parquet", {}, "not a Parquet file"),
        ("a.csv", {"format": "yaml"}, "unknown format 'yaml'"),
        ("a.csv", {"labels": "y,z"}, "no label column named 'z'"),
        ("a.csv", {"labels": "y", "encoding": "ansi-9"}, "unknown encoding 'ansi-9'"),
        ("a.csv", {"labels": "y,y"}, "named twice"),
        ("a.csv", {"labels": "y", "index_base": 0}, "index_base does not apply"),
        ("a.svm", {"index_base": 2}, "index_base must be 0 or 1"),
        ("a.csv", {"schema": {"task": "chain"}}, "training was on chain data"),
        ("a.csv", {"schema": {"task": "multilabel", "format": "libsvm"}}, "cannot be lined up"),
    ],
)
def test_wrong_options_are_named(refusal, name, options, cause):
    assert cause in refusal(read, name, TABLE, **options)


def test_a_missing_file_is_an_os_error(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent.svm"):
        read(tmp_path / "absent.svm")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs a named pipe")
def test_a_pipe_is_read_once(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    threading.Thread(target=path.write_text, args=[ARFF], daemon=True).start()
    assert read(path).X.tolist() == [[2]]
