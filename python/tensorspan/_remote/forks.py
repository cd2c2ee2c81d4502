"""Keeps a forked child, such as a data loader's, from holding the server's port and connections open."""

import os
import socket
from contextlib import suppress
from ipaddress import ip_address


def _is_at(fd: int, host: str, port: int) -> bool:
    # Without the flag, a default timeout would make the socket non-blocking, in the parent too.
    found = socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK, fileno=fd)
    try:
        if found.family not in (socket.AF_INET, socket.AF_INET6) or found.proto != socket.IPPROTO_TCP:
            return False
        name = found.getsockname()
        return name[1] == port and (ip_address(host).is_unspecified or ip_address(name[0]) == ip_address(host))
    finally:
        found.detach()


def drop_sockets(endpoint: str) -> None:
    """For the child. ZeroMQ cannot be used there, so its sockets are found by their address."""
    host, _, port = endpoint.removeprefix("tcp://").rpartition(":")
    with suppress(OSError), open(os.devnull, "rb") as null:
        for fd in map(int, os.listdir("/proc/self/fd")):
            with suppress(OSError):
                if _is_at(fd, host.strip("[]"), int(port)):
                    # The number stays taken, since ZeroMQ believes that it owns it.
                    os.dup2(null.fileno(), fd, inheritable=False)
