"""Runs a command beside a two-node Ray cluster that cannot reach the network: `python scripts/ray/rig.py COMMAND...`.

Ray looks for outside addresses when it starts, so everything runs in a new network namespace that has loopback alone. A
PID namespace makes the kernel end all of it with the command. The command gets RAY_ADDRESS, and in RAY_SECOND_NODE the
session id of the second node's processes.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "isolation"))

from namespace import INSIDE, isolate, rerun_inside, run_and_reap

ADDRESS = "127.0.0.1:6379"
_VARIABLES = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ADDRESS": ADDRESS,
    "RAY_AUTH_MODE": "token",
    "RAY_memory_monitor_refresh_ms": "0",
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    # A lost node is noticed within two seconds.
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "500",
    "RAY_health_check_failure_threshold": "3",
}


def start_node(log: Path, resources: dict[str, int], *options: str) -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block", "--disable-usage-stats"]
    command += ["--num-cpus=8", f"--object-store-memory={256 << 20}", f"--resources={json.dumps(resources)}", *options]
    with log.open("ab") as output:
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True)


def wait_until_started(node: "subprocess.Popen[bytes]", log: Path) -> None:
    deadline = time.monotonic() + 120
    while "Ray runtime started" not in log.read_text():
        if node.poll() is not None or time.monotonic() > deadline:
            sys.exit(f"A Ray node did not start:\n{log.read_text()}")
        time.sleep(0.1)


def run_inside(folder: str, command: list[str]) -> int:
    isolate()
    os.environ.update(_VARIABLES, RAY_TMPDIR=folder, RAY_AUTH_TOKEN=os.urandom(32).hex())
    first, second = Path(folder, "first.log"), Path(folder, "second.log")
    head = start_node(first, {"first": 8, "slot": 2}, "--head", "--include-dashboard=false", "--num-gpus=0")
    wait_until_started(head, first)
    # Ray's GPUs are only a count, so this one need not exist.
    node = start_node(second, {"second": 8, "slot": 1}, f"--address={ADDRESS}", "--num-gpus=1")
    wait_until_started(node, second)
    return run_and_reap(command, {"RAY_SECOND_NODE": str(node.pid)})


def main(command: list[str]) -> int:
    if command[:1] == [INSIDE]:
        return run_inside(command[1], command[2:])
    # Ray's sockets are under this folder, and their paths must be short.
    with tempfile.TemporaryDirectory(prefix="ray", dir="/tmp", ignore_cleanup_errors=True) as folder:
        return rerun_inside(__file__, [folder, *command])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
