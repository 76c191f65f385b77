"""Every `jssvm` command in the manual's `sh` blocks runs, on tiny files with the names it uses.

A page's commands run in order in one folder. test_processes.py covers those for several hosts.
"""

import itertools
import json
import os
import re
import shlex
from pathlib import Path
from unittest import mock

import pytest

from jssvm import datasets
from jssvm.cli import main
from jssvm.datasets import named

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

TICKETS = [
    ("the printer is on fire", "hardware;urgent", "repairs", "high"),
    ("the printer needs paper", "hardware", "repairs", "low"),
    ("I cannot log in", "login;urgent", "accounts", "high"),
    ("please change my password", "login", "accounts", "low"),
] * 5
SENTENCES = [
    (name, verb, "in", place)
    for name, verb, place in itertools.product(["Ana", "Luis"], ["sang", "ate"], ["Ulm", "Rome"])
]
TAGS = ("B-PER", "O", "O", "B-LOC")


def table(header, rows):
    return "".join(f"{row}\n" for row in [header, *rows])


def with_spans(words):
    text = " ".join(words)
    spans = [[0, len(words[0]), "PER"], [len(text) - len(words[-1]), len(text), "LOC"]]
    return json.dumps({"text": text, "label": spans})


CONLL = "\n".join("".join(map("{} {}\n".format, words, TAGS)) for words in SENTENCES)
FILES = {
    "tickets.csv": table(
        "ticket,body,topics", (f"T{n},{row[0]},{row[1]}" for n, row in enumerate(TICKETS))
    ),
    "routing.csv": table(
        "ticket,body,queue,priority",
        (f"T{n},{row[0]},{row[2]},{row[3]}" for n, row in enumerate(TICKETS)),
    ),
    "inbox.csv": table("ticket,body", ["N1,printer on fire", "N2,cannot log in"]),
    "train.conll": CONLL,
    "test.conll": CONLL,
    "doccano.jsonl": "\n".join(map(with_spans, SENTENCES)),
    "news.txt": "Luis sang in Rome\nAna ate in Ulm\n",
}
FILES["checked.csv"] = FILES["tickets.csv"]


def commands(page):
    """The arguments of each command, and the file to which its output goes, if any."""
    found = []
    for block in re.findall(r"^ *```sh\n(.*?)^ *```", page.read_text("utf-8"), re.M | re.S):
        if "--coordinator" in block:
            continue
        for line in re.findall(r"^ *(?:python -m )?jssvm (.*)", block.replace("\\\n", " "), re.M):
            command, _, target = line.partition(" | ")[0].partition(" > ")
            found.append((shlex.split(command, comments=True), target.split()[:1]))
    return found


def tiny_set(name, fold):
    """Stands in for a named data set, in a shape that the other examples compile anyway."""
    assert name in named._LOADERS
    if name in ("webkb", "horses", "snakes"):
        data = datasets.make_grids(2, rows=3, columns=3, n_states=2)
    elif name in ("ocr", "conll2000", "conll2002", "ud-english-pud"):
        data = datasets.read("train.conll", features="auto")
    else:
        data = datasets.read("tickets.csv", id="ticket", text="body", tags="topics")
    return data, data


def test_the_commands_are_found():
    found = commands(ROOT / "docs/command-line.md")
    assert {arguments[0] for arguments, _ in found} == {"train", "predict", "evaluate", "inspect"}


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda page: page.name)
def test_the_commands_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(datasets, "load", tiny_set)
    for name, text in FILES.items():
        Path(name).write_text(text)
    for arguments, targets in commands(page):
        with mock.patch.dict(os.environ):
            status = main(arguments)
        out, err = capsys.readouterr()
        assert (status, err) == (0, "") and out, arguments
        for target in targets:
            Path(target).write_text(out, "utf-8")
