"""The LINQS layout of a linked collection: a `.content` and a `.cites` file."""

from pathlib import Path

import numpy as np

from jssvm.datasets.files import open_text


def read_linked_pages(content: Path, cites: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Word indicators [V, d], edges [E, 2] and classes [V].

    Self-links are dropped, and two pages share one edge, which points as their first link does.
    """
    with open_text(content) as stream:
        pages = [fields for fields in map(str.split, stream) if fields]
        if not pages or len({len(page) for page in pages}) > 1:
            raise ValueError("expected a page a line: its address, its words and its class")
        words = np.array([page[1:-1] for page in pages], dtype=float)
    node = {page[0]: place for place, page in enumerate(pages)}
    edges: dict[frozenset[int], list[int]] = {}
    with open_text(cites) as stream:
        for number, link in enumerate(map(str.split, stream), 1):
            if link and (len(link) != 2 or not all(page in node for page in link)):
                raise ValueError(f"line {number}: expected two pages of {content.name}")
            ends = [node[page] for page in link]
            if len(set(ends)) == 2:
                edges.setdefault(frozenset(ends), ends)
    edge_array = np.array(list(edges.values()), dtype=np.int32).reshape(-1, 2)
    return words, edge_array, np.array([page[-1] for page in pages])
