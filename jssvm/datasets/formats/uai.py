"""Pairwise Markov networks in the UAI competitions' format."""

import math
import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from jssvm.datasets.files import open_text, quote
from jssvm.runtime import limits

_Tokens = Iterator[tuple[int, str]]


def read_uai(
    path: str | os.PathLike[str], *, encoding: str | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Read a UAI file, plain or compressed, as the arguments of `jssvm.pairwise_mrf`.

    Scores are the natural logs of the file's entries, and factors over the same variables are
    added. A zero entry, and a state that a variable does not have, score −∞.

    Args:
        path: The file to read.
        encoding: The text encoding. The default is UTF-8.

    Returns:
        Node scores `[V, K]`, edges `[E, 2]` with the lower index first, and edge scores
        `[E, K, K]`, where K is the largest number of states of any variable.

    Raises:
        ValueError: The file is malformed, or a factor has more than two variables.
    """
    with open_text(Path(path), encoding) as stream:
        tokens = (
            (number, token)
            for number, line in enumerate(stream, 1)
            for token in line.partition("#")[0].split()
        )
        [(line, kind)] = _take(tokens, 1, "MARKOV or BAYES")
        if kind.upper() not in ("MARKOV", "BAYES"):
            raise ValueError(f"line {line}: expected MARKOV or BAYES, not {quote(kind)}")
        n_nodes = _whole(tokens, "the number of variables", low=1)
        states = [_whole(tokens, "a number of states", low=1) for _ in range(n_nodes)]
        n_factors = _whole(tokens, "the number of factors")
        scopes = [_scope(tokens, factor, n_nodes) for factor in range(n_factors)]
        scores = _read_scores(tokens, states, scopes)
        for line, token in islice(tokens, 1):
            raise ValueError(f"line {line}: {quote(token)} follows the last factor; remove it")
        return scores


def _take(tokens: _Tokens, count: int, what: str) -> list[tuple[int, str]]:
    taken = list(islice(tokens, count))
    if len(taken) < count:
        raise ValueError(f"ends where {what} should be; get a whole copy of the file")
    return taken


def _whole(tokens: _Tokens, what: str, *, low: int = 0, high: float = math.inf) -> int:
    [(line, token)] = _take(tokens, 1, what)
    if not token.isdecimal() or not low <= int(token) <= high:
        raise ValueError(f"line {line}: expected {what}, not {quote(token)}")
    return int(token)


def _scope(tokens: _Tokens, factor: int, n_nodes: int) -> list[int]:
    arity = _whole(tokens, "a factor's number of variables")
    if arity > 2:
        raise ValueError(
            f"factor {factor} has {arity} variables, and only pairwise networks can be read; "
            "replace it with an extra variable and pairwise factors"
        )
    what = f"a variable from 0 to {n_nodes - 1}"
    scope = [_whole(tokens, what, high=n_nodes - 1) for _ in range(arity)]
    if len(set(scope)) < arity:
        raise ValueError(f"factor {factor} has variable {scope[0]} twice; make it unary")
    return scope


def _log_table(tokens: _Tokens, factor: int, shape: list[int]) -> np.ndarray:
    size = math.prod(shape)
    _whole(tokens, f"{size}, the size of factor {factor}", low=size, high=size)
    logs = []
    for line, token in _take(tokens, size, f"the entries of factor {factor}"):
        try:
            entry = float(token)
        except ValueError:
            entry = math.nan
        if not 0 <= entry < math.inf:
            raise ValueError(
                f"line {line}: an entry must be a finite number from 0 up, not {quote(token)}"
            )
        logs.append(math.log(entry) if entry else -math.inf)
    return np.reshape(logs, shape)


def _read_scores(
    tokens: _Tokens, states: list[int], scopes: list[list[int]]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    pairs = dict.fromkeys(tuple(sorted(scope)) for scope in scopes if len(scope) == 2)
    edge_of = {pair: place for place, pair in enumerate(pairs)}
    most = max(states)
    limits.DENSE_CELLS.check(len(states) * most + len(pairs) * most**2, f"{most:,} states: ")
    edges = np.array(list(pairs), dtype=np.int32).reshape(-1, 2)
    node = np.where(np.arange(most) < np.array(states)[:, None], 0.0, -np.inf)
    edge = node[edges[:, 0], :, None] + node[edges[:, 1], None, :]
    for factor, scope in enumerate(scopes):
        table = _log_table(tokens, factor, [states[variable] for variable in scope])
        if not scope:
            node[0] += table  # a constant counts once in every labelling
        elif len(scope) == 1:
            node[scope[0], : len(table)] += table
        else:
            table = table if scope[0] < scope[1] else table.T
            edge[edge_of[tuple(sorted(scope))], : table.shape[0], : table.shape[1]] += table
    return node, edges, edge
