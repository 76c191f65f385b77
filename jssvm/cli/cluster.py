"""Training in several processes, each of which keeps its own rows."""

import dataclasses
import os
import sys
from typing import Any

import jax

from jssvm.datasets import Dataset
from jssvm.runtime.termination import reclaim_sigterm

_HEARTBEAT_SECONDS = 20  # of silence, after which a process counts as dead and the others end
_LOOPBACK = ("127.", "localhost:", "[::1]:")


def join(options: dict[str, Any]) -> None:
    """Waits for the other processes. It must come before JAX first looks for devices."""
    # The CPU collectives announce themselves on file descriptor 1, which would spoil --json.
    sys.stdout = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    address = options["coordinator"]
    jax.distributed.initialize(
        address,
        options["processes"],
        options["process_id"],
        # By default JAX would probe for a cloud, and listen on every interface.
        cluster_detection_method="deactivate",
        coordinator_bind_address=address if address.startswith(_LOOPBACK) else None,
        heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
    )
    reclaim_sigterm()


def own_rows(data: Dataset, options: dict[str, Any]) -> Dataset:
    """Every `processes`-th example, from `process_id` on."""
    if len(data.Y) < options["processes"]:
        raise ValueError(f"--processes is more than the {len(data.Y)} examples")
    own = slice(options["process_id"], None, options["processes"])
    weight = None if data.sample_weight is None else data.sample_weight[own]
    X, Y, groups = data.X[own].copy(), data.Y[own].copy(), data.groups and data.groups[own]
    return dataclasses.replace(data, X=X, Y=Y, sample_weight=weight, groups=groups)


def leave() -> None:
    """Lets the others go, so that none waits while process 0 saves and evaluates."""
    jax.distributed.shutdown()
