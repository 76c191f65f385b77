"""Training in several processes, each of which keeps its own rows."""

import dataclasses
import os
import socket
import sys
from typing import Any

import jax
from jax._src import distributed

from jssvm.datasets import Dataset
from jssvm.runtime.termination import reclaim_sigterm

_HEARTBEAT_SECONDS = 20  # of silence, after which a process counts as dead and the others end
_EXCHANGE_MILLISECONDS = 60_000  # all have connected by then, so only a dead one takes this long
# Processes that differ in these have been given GPUs of their own.
_GPU_VARIABLES = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")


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
        coordinator_bind_address=address,
        heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
    )
    reclaim_sigterm()
    _share_gpus(options["process_id"], options["processes"])


def _share_gpus(process: int, processes: int) -> None:
    """Gives one GPU to each of the processes that see the same GPUs, or all to a lone process.

    JAX does this only in the cluster detection that `join` turns off. Its public ways to exchange
    a value would first claim the devices, so this uses the coordinator's store.
    """
    if (store := distributed.global_state.client) is None:
        return
    own = repr([socket.gethostname(), *map(os.environ.get, _GPU_VARIABLES)])
    store.key_value_set(f"jssvm/gpus/{process}", own)
    sharing = [
        other
        for other in range(processes)
        if store.blocking_key_value_get(f"jssvm/gpus/{other}", _EXCHANGE_MILLISECONDS) == own
    ]
    for option in ("jax_cuda_visible_devices", "jax_rocm_visible_devices"):
        # Any other value is the user's, as from JAX_LOCAL_DEVICE_IDS.
        if len(sharing) > 1 and jax.config.values[option] == "all":
            jax.config.update(option, str(sharing.index(process)))


def own_rows(data: Dataset, options: dict[str, Any]) -> Dataset:
    """Every `processes`-th example, from `process_id` on."""
    if len(data.Y) < options["processes"]:
        raise ValueError(f"--processes is more than the {len(data.Y)} examples")
    own = slice(options["process_id"], None, options["processes"])
    weight = None if data.sample_weight is None else data.sample_weight[own]
    X, Y, groups = data.X[own].copy(), data.Y[own].copy(), data.groups and data.groups[own]
    return dataclasses.replace(data, X=X, Y=Y, sample_weight=weight, groups=groups)


def leave() -> None:
    """Disconnects, so that the other processes need not wait while process 0 evaluates."""
    jax.distributed.shutdown()
