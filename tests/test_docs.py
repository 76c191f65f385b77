"""The documentation's examples run, its links lead somewhere, and it names all that is public."""

import doctest
import importlib
import pkgutil
import re
from pathlib import Path

import pytest

import jssvm

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JSSVM_DATA", str(tmp_path))
    monkeypatch.setenv("MPLBACKEND", "agg")
    exec(compile("\n".join(examples(page)), page.name, "exec"), {"__name__": "example"})


@pytest.mark.slow
def test_docstring_examples_run():
    names = [found.name for found in pkgutil.walk_packages(jssvm.__path__, "jssvm.")]
    results = [doctest.testmod(importlib.import_module(n)) for n in names if "__main__" not in n]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_reference_names_everything_public():
    reference = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    public = {name: getattr(jssvm, name) for name in jssvm.__all__}
    names = [*public, *(name for part in public.values() for name in getattr(part, "__all__", ()))]
    assert [name for name in names if not re.search(rf"[`.]{name}\b", reference)] == []
    # These two pages list their names. The others take them from each module's `__all__`.
    for page, module in (
        ("jssvm", jssvm),
        ("inference", jssvm.inference),
        ("estimators", jssvm.estimators),
    ):
        text = (ROOT / "docs" / "api" / f"{page}.md").read_text(encoding="utf-8")
        own = {name for name in module.__all__ if callable(getattr(module, name))}
        assert own <= set(re.findall(r"^::: \S+\.(\w+)$", text, re.M))


@pytest.mark.parametrize("page", ["method.md", "architecture.md"])
def test_linked_names_are_defined_in_their_files(page):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    links = re.findall(r"\[`([\w.]+)(?<!\.py)`\]\(\.\./(jssvm/\S+?)\.py\)", text)
    assert links
    for name, path in links:
        module = importlib.import_module(path.removesuffix("/__init__").replace("/", "."))
        owner, _, member = name.partition(".")
        found = getattr(module, owner)
        assert found.__module__ == module.__name__, name
        assert not member or member in {*vars(found), *found.__annotations__}, name
