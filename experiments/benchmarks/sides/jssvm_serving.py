"""Tagging with a saved jssvm model. Only JAX is imported before the clock starts."""

from __future__ import annotations

import functools
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax.monitoring
import numpy as np

from experiments.benchmarks.worker import SINGLE_SENTENCES, Clock, tokens

if TYPE_CHECKING:
    from experiments.benchmarks.worker import Answer, Work

_REQUESTS = 2000
_LARGEST_REQUEST = 200  # sentences


@functools.cache
def _tagger(path: str) -> Any:
    import jssvm

    return jssvm.load(path)


def _error(found: list[np.ndarray], work: Work) -> dict[str, Any]:
    tags = np.concatenate(found)
    return {"error": np.mean(tags != work["test_Y"][: len(tags)])}


def first_sentence(work: Work, clock: Clock, *, model: str) -> Answer:
    with clock.paused():
        X = tokens(work, "test_X")[:1]
    found = _tagger(model).predict(X)
    return lambda: _error(found, work)


def one_by_one(work: Work, clock: Clock, *, model: str) -> Answer:
    with clock.paused():
        X = tokens(work, "test_X")[:SINGLE_SENTENCES]
    found, clock.units = [_tagger(model).predict([x])[0] for x in X], len(X)
    return lambda: _error(found, work)


def all_at_once(work: Work, clock: Clock, *, model: str) -> Answer:
    with clock.paused():
        X = tokens(work, "test_X")
    found = _tagger(model).predict(X)
    return lambda: _error(found, work)


def requests(work: Work, clock: Clock, *, model: str) -> Answer:
    """Requests of random sentences, whose number is log-uniform. It needs Linux's /proc."""
    with clock.paused():
        X, rng, events = tokens(work, "test_X"), np.random.default_rng(0), []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, duration_secs, **_: events.append(event)
    )
    held = []
    for half in (min(_LARGEST_REQUEST, len(X)) ** rng.random((2, _REQUESTS // 2))).astype(int):
        for size in half:
            _tagger(model).predict([X[place] for place in rng.integers(len(X), size=size)])
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        maps = Path("/proc/self/maps").read_bytes().count(b"\n")
        held.append((pages * os.sysconf("SC_PAGE_SIZE"), maps))
    memory, maps = 100 * (np.divide(held[1], held[0]) - 1)
    return lambda: {
        "compilations": events.count("/jax/core/compile/backend_compile_duration"),
        "% more memory over the second half": memory,
        "% more memory maps": maps,
        "bytes and maps after each half": held,
    }
