"""Runs a command that cannot reach the network: `python scripts/isolation/namespace.py COMMAND...`.

The command runs in a new network namespace that has loopback alone. A PID namespace makes the kernel end all that it
started, once the command or this script ends.
"""

import ctypes
import fcntl
import os
import signal
import socket
import struct
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

INSIDE = "--inside"
_GET_FLAGS, _SET_FLAGS, _UP = 0x8913, 0x8914, 1
_PR_SET_PDEATHSIG = 1
_REQUEST = struct.Struct("16sH22x")


def rerun_inside(script: str, arguments: list[str]) -> int:
    """Runs `script` as the first process of new namespaces, with `INSIDE` before its arguments."""
    unshare = ["unshare", "--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if os.geteuid() != 0:
        unshare.append("--map-root-user")
    prctl = ctypes.CDLL(None).prctl
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    command = [*unshare, sys.executable, os.path.abspath(script), INSIDE, *arguments]
    # Inherited descriptors stay open, such as the channel of Node's `fork`.
    ended = subprocess.run(command, close_fds=False, preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL))
    return ended.returncode


def isolate() -> None:
    """Brings loopback up, and exits unless it is the only way out."""
    with socket.socket() as probe:
        for _, name in socket.if_nameindex():
            _, flags = _REQUEST.unpack(fcntl.ioctl(probe, _GET_FLAGS, _REQUEST.pack(name.encode(), 0)))
            if flags & _UP or os.getpid() != 1:
                sys.exit(f"Refusing to start: this is no new namespace, or {name} is up in it.")
        fcntl.ioctl(probe, _SET_FLAGS, _REQUEST.pack(b"lo", _UP))
    if Path("/proc/net/route").read_text().splitlines()[1:]:
        sys.exit("Refusing to start: this namespace has a route.")
    # With no route, a program such as Ray takes the address of the host's name.
    socket.sethostname("localhost")
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]


def run_and_reap(command: list[str], variables: Mapping[str, str]) -> int:
    """Runs `command` to its end. Meanwhile this process, as the namespace's first, has to reap every orphan."""
    child = subprocess.Popen(command, env={**os.environ, **variables}, close_fds=False)
    while True:
        pid, status = os.wait()
        if pid == child.pid:
            return os.waitstatus_to_exitcode(status)


def main(command: list[str]) -> int:
    if command[:1] != [INSIDE]:
        return rerun_inside(__file__, command)
    isolate()
    return run_and_reap(command[1:], {})


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
