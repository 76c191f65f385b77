"""`read(…, partial=True)`."""

import pytest

from jssvm.datasets import read

ARFF = "@relation 'r: -C 2'\n@attribute a {0,1}\n@attribute b {0,1}\n@attribute x numeric\n@data\n"
TABLES = {
    "blank.csv": "a,b,x\n1,,1\n0,1,2\n,0,3\n",
    "marks.csv": "a,b,x\n1,?,1\n0,1,2\nNA,0,3\n",
    "words.csv": "a,b,x\nyes,NA,1\nno,Y,2\n?,N,3\n",
    "minus.csv": "a,b,x\n1,-1,1\n0,1,2\n-1,0,3\n",
    "signs.csv": "a,b,x\n1,,1\n-1,1,2\n,-1,3\n",
    "dense.arff": f"{ARFF}1,?,1\n0,1,2\n?,0,3\n",
    "sparse.arff": ARFF + "{0 1,1 ?,2 1}\n{1 1,2 2}\n{0 ?,2 3}\n",
}


@pytest.mark.parametrize("name", TABLES)
def test_a_table_passes_unknown_labels_on_only_when_asked(name, tmp_path):
    (path := tmp_path / name).write_text(TABLES[name])
    data = read(path, labels="a,b", partial=True)
    assert data.Y.tolist() == [[1, -1], [0, 1], [-1, 0]]
    assert read(path, schema=data.schema, partial=True).Y.tolist() == data.Y.tolist()
    with pytest.raises(ValueError, match="give partial|must be 0 or 1"):
        read(path, labels="a,b")


def test_a_wrong_label_is_not_taken_for_an_unknown(tmp_path):
    (path := tmp_path / "table.csv").write_text("a,x\nyes,1\nmaybe,2\n,3\n")
    with pytest.raises(ValueError, match="line 3.*must be 0 or 1, not 'maybe'"):
        read(path, labels="a", partial=True)
    with pytest.raises(ValueError, match="partial needs a column for each label"):
        read(path, tags="a", partial=True)


def test_sentences_pass_unknown_tags_on_only_when_asked(tmp_path):
    (path := tmp_path / "words.conll").write_text("The B\ndog _\n\nCats ?\n")
    assert [y.tolist() for y in read(path, partial=True).Y] == [["B", None], [None]]
    assert [y.tolist() for y in read(path).Y] == [["B", "_"], ["?"]]
    rest = "\t_" * 6
    (path := tmp_path / "words.conllu").write_text(f"1\tThe\t_\tDET{rest}\n2\tdog\t_\t_{rest}\n")
    assert [y.tolist() for y in read(path, partial=True).Y] == [["DET", None]]
    with pytest.raises(ValueError, match="give partial"):
        read(path)
