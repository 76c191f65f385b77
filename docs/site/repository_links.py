"""MkDocs hooks that add to the site every file outside docs/ that a page links to.

The pages link to the source by relative paths, which work on a code host. On the site, each of
those files gets a page under repository/. A link to a missing file still fails the build.
"""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

DOCS = Path(__file__).resolve().parents[1]
ROOT = DOCS.parent
_RELATIVE_LINK = re.compile(r"(?<=\]\()(?!https?:)[\w./-]+(?=[)#])")


def _place(file: Path) -> str:
    """The path on the site of a file of the repository."""
    if file.is_relative_to(DOCS):
        return file.relative_to(DOCS).as_posix()
    return f"repository/{file.relative_to(ROOT).as_posix()}{'.md' * (file.suffix == '.py')}"


def _relinked(text: str, file: Path) -> str:
    """The Markdown of `file`, with its links leading to places on the site."""
    folder = os.path.dirname(_place(file))
    return _RELATIVE_LINK.sub(
        lambda link: os.path.relpath(_place((file.parent / link[0]).resolve()), folder or "."), text
    )


def on_files(files: Files, config: MkDocsConfig) -> Files:
    pages = [DOCS / page.src_uri for page in files.documentation_pages()]
    linked = {
        (page.parent / link).resolve()
        for page in pages
        for link in _RELATIVE_LINK.findall(page.read_text("utf-8"))
    }
    for file in sorted(linked):
        if file.is_file() and not file.is_relative_to(DOCS):
            text = file.read_text("utf-8")
            if file.suffix == ".py":
                text = f"# `{file.relative_to(ROOT).as_posix()}`\n\n````python\n{text}````\n"
            elif file.suffix == ".md":
                text = _relinked(text, file)
            files.append(File.generated(config, _place(file), content=text))
    return files


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    return markdown if page.file.generated_by else _relinked(markdown, DOCS / page.file.src_uri)
