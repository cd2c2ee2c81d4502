"""Runs a command beside a two-node Ray cluster that cannot reach the network: `python scripts/ray/rig.py COMMAND...`.

Ray looks for outside addresses when it starts, so everything runs in a new network namespace that has loopback alone. A
PID namespace makes the kernel end all of it with the command. The command gets RAY_ADDRESS, and in RAY_SECOND_NODE the
session id of the second node's processes.
"""

import ctypes
import fcntl
import json
import os
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ADDRESS = "127.0.0.1:6379"
INSIDE = "--inside"
_GET_FLAGS, _SET_FLAGS, _UP = 0x8913, 0x8914, 1
_PR_SET_PDEATHSIG = 1
_REQUEST = struct.Struct("16sH22x")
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


def isolate() -> None:
    """Brings loopback up, and exits unless it is the only way out."""
    with socket.socket() as probe:
        for _, name in socket.if_nameindex():
            _, flags = _REQUEST.unpack(fcntl.ioctl(probe, _GET_FLAGS, _REQUEST.pack(name.encode(), 0)))
            if flags & _UP or os.getpid() != 1:
                sys.exit(f"Refusing to start Ray: this is no new namespace, or {name} is up in it.")
        fcntl.ioctl(probe, _SET_FLAGS, _REQUEST.pack(b"lo", _UP))
    if Path("/proc/net/route").read_text().splitlines()[1:]:
        sys.exit("Refusing to start Ray: this namespace has a route.")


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
    # With no route, Ray takes the address of the host's name.
    socket.sethostname("localhost")
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
    os.environ.update(_VARIABLES, RAY_TMPDIR=folder, RAY_AUTH_TOKEN=os.urandom(32).hex())
    first, second = Path(folder, "first.log"), Path(folder, "second.log")
    head = start_node(first, {"first": 8, "slot": 2}, "--head", "--include-dashboard=false", "--num-gpus=0")
    wait_until_started(head, first)
    # Ray's GPUs are only a count, so this one need not exist.
    node = start_node(second, {"second": 8, "slot": 1}, f"--address={ADDRESS}", "--num-gpus=1")
    wait_until_started(node, second)
    child = subprocess.Popen(command, env={**os.environ, "RAY_SECOND_NODE": str(node.pid)})
    # As the namespace's first process, this one has to reap every orphan.
    while True:
        pid, status = os.wait()
        if pid == child.pid:
            return os.waitstatus_to_exitcode(status)


def main(command: list[str]) -> int:
    if command[:1] == [INSIDE]:
        return run_inside(command[1], command[2:])
    unshare = ["unshare", "--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if os.geteuid() != 0:
        unshare.append("--map-root-user")
    prctl = ctypes.CDLL(None).prctl
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Ray's sockets are under this folder, and their paths must be short.
    with tempfile.TemporaryDirectory(prefix="ray", dir="/tmp", ignore_cleanup_errors=True) as folder:
        inside = [*unshare, sys.executable, os.path.abspath(__file__), INSIDE, folder, *command]
        return subprocess.run(inside, preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
