"""Finds the user at the other end of a loopback connection, for a server that has no keys."""

import os
import socket
import struct
from ipaddress import ip_address
from typing import Any

_ESTABLISHED = "01"


def _spellings(address: Any) -> set[str]:
    """As in the kernel's tables. An IPv6 socket reaches an IPv4 address through its mapped form."""
    packed = ip_address(address[0]).packed
    forms = (packed, bytes(10) + b"\xff\xff" + packed) if len(packed) == 4 else (packed,)
    return {
        "".join(f"{word:08X}" for (word,) in struct.iter_unpack("=I", form)) + f":{address[1]:04X}" for form in forms
    }


def _find_user(theirs: set[str], ours: set[str]) -> int | None:
    for path in filter(os.path.exists, ("/proc/net/tcp", "/proc/net/tcp6")):
        with open(path) as table:
            for _, local, remote, state, _, _, _, uid, *_ in map(str.split, table):
                # A socket that has been closed is listed as root's.
                if local in theirs and remote in ours and state == _ESTABLISHED:
                    return int(uid)
    return None


def is_own_user(fd: int) -> bool:
    """False whenever that cannot be shown. TCP has no `SO_PEERCRED`, so this looks the peer's own socket up."""
    try:
        with socket.fromfd(fd, socket.AF_INET6, socket.SOCK_STREAM) as connection:
            theirs, ours = _spellings(connection.getpeername()), _spellings(connection.getsockname())
        # A table that changes while it is read can skip a row.
        return any(_find_user(theirs, ours) == os.geteuid() for _ in range(3))
    except (OSError, ValueError, IndexError):
        return False
