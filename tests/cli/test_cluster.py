"""What a process claims when it joins others: an address to listen on, and GPUs."""

import json
import os
import socket
import subprocess
import sys

import pytest

# Runs the command as far as the call that would open a socket.
UNTIL_LISTENING = """
import json, sys, jax
from jssvm.cli import main
def stop(*arguments, **options):
    print(json.dumps(options), flush=True)
    sys.exit(0)
jax.distributed.initialize = stop
main(["train", "--dataset=synth2", "--processes=2", "--process_id=0", sys.argv[1]])
"""
JOINED = """
import socket, sys, jax
from jssvm.cli import cluster
address, process, processes, host = sys.argv[1:]
socket.gethostname = lambda: host
cluster.join({"coordinator": address, "processes": int(processes), "process_id": int(process)})
print(jax.config.values["jax_cuda_visible_devices"], flush=True)
cluster.leave()
"""


@pytest.mark.slow
def test_the_coordinator_listens_only_on_the_address_given():
    command = [sys.executable, "-c", UNTIL_LISTENING, "--coordinator=node.invalid:7001"]
    options = json.loads(subprocess.check_output(command, timeout=300))
    assert options["coordinator_bind_address"] == "node.invalid:7001"


@pytest.mark.slow
def test_processes_that_see_the_same_gpus_take_one_each():
    """No GPU is needed: this reads the option by which JAX would claim them."""
    cases = [
        ("a", {}, "0"),
        ("b", {}, "all"),
        ("a", {}, "1"),
        ("a", {"CUDA_VISIBLE_DEVICES": "2,3"}, "all"),
        ("a", {"JAX_LOCAL_DEVICE_IDS": "4,5"}, "4,5"),
    ]
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", JOINED, address, str(number), str(len(cases)), host],
            env=os.environ | variables,
            stdout=subprocess.PIPE,
            text=True,
        )
        for number, (host, variables, _) in enumerate(cases)
    ]
    try:
        claimed = [process.communicate(timeout=300)[0].strip() for process in processes]
    finally:
        for process in processes:
            process.kill()
            process.wait()
    assert claimed == [devices for *_, devices in cases]
