"""Copies the manual to build/pages, with every file outside docs/ that a page links to.

The pages link to the source by relative paths, which work on a code host. On the site, each of
those files gets a page under repository/. A link to a missing file still fails the build.
"""

import os
import re
import shutil
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DOCS, PAGES = ROOT / "docs", ROOT / "build" / "pages"
_RELATIVE_LINK = re.compile(r"(?<=\]\()[\w./-]+(?=[)#])")


def place(file: Path) -> Path:
    """Where a file of the repository goes."""
    if file.is_relative_to(DOCS):
        return PAGES / file.relative_to(DOCS)
    return PAGES / "repository" / f"{file.relative_to(ROOT)}{'.md' * (file.suffix == '.py')}"


def gather(file: Path) -> None:
    """Puts the file in its place, and then the files that it links to."""
    target = place(file)
    if target.exists() or not file.is_file():
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(file, target)

    def follow(link: re.Match[str]) -> str:
        gather(linked := (file.parent / link[0]).resolve())
        return Path(os.path.relpath(place(linked), target.parent)).as_posix()

    if file.suffix == ".md":
        target.write_text(_RELATIVE_LINK.sub(follow, file.read_text("utf-8")), "utf-8")
    elif file.suffix == ".py":
        title = file.relative_to(ROOT).as_posix()
        target.write_text(f"# `{title}`\n\n````python\n{file.read_text('utf-8')}````\n", "utf-8")


if __name__ == "__main__":
    shutil.rmtree(PAGES, ignore_errors=True)
    for page in DOCS.rglob("*.md"):
        gather(page)
    shutil.copy(DOCS / "site" / "mkdocs.yml", PAGES.parent)
