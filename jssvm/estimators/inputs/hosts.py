"""Exchanging values between hosts, so that all build the same model from their own examples."""

import itertools
import json
from collections.abc import Iterable
from typing import Any

import numpy as np
from jax.sharding import Mesh

from jssvm.runtime import devices


def are_several(option: int | str | Mesh | None) -> bool:
    """Whether the estimator's option `devices` spans more than one host."""
    mesh = devices.as_mesh(option)
    return mesh is not None and mesh.is_multi_process


def from_all(option: int | str | Mesh | None, value: Any) -> list[Any]:
    """Each host's `value`, which is plain JSON of any size. `option` is the estimator's devices."""
    if not are_several(option):
        return [value]
    mesh, raw = devices.as_mesh(option), np.frombuffer(json.dumps(value).encode(), np.uint8)
    lengths = devices.over_hosts(mesh, len(raw))
    rows = devices.over_hosts(mesh, np.pad(raw, (0, lengths.max() - len(raw))))
    return [json.loads(row[:size].tobytes()) for row, size in zip(rows, lengths, strict=True)]


def union(option: int | str | Mesh | None, values: Iterable[Any]) -> list[Any]:
    """All hosts' values, sorted."""
    return sorted(dict.fromkeys(itertools.chain(*from_all(option, list(values)))))
