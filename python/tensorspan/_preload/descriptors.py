"""Forks share each descriptor, and so a file's position and a connection's replies. This keeps workers' apart."""

import fcntl
import os
import socket
import stat
from collections.abc import Iterable
from contextlib import suppress
from io import FileIO

from .. import _native

_FIRST = 3
_LONGEST_GAP = 256
"""The system hands out the lowest free number, so a long run of free ones is the end."""


def open_descriptors() -> set[int]:
    """All but the standard streams."""
    found, number, last = set(), _FIRST, _FIRST
    while number < last + _LONGEST_GAP:
        with suppress(OSError):
            os.fstat(number)
            found.add(last := number)
        number += 1
    return found


def _is_connection(descriptor: int) -> bool:
    """A pair of sockets has no address, and a listener has no peer. Datagrams may share a socket."""
    is_blocking = os.get_blocking(descriptor)
    view = socket.socket(fileno=descriptor)
    try:
        return view.type == socket.SOCK_STREAM and bool(view.getpeername())
    except OSError:
        return False
    finally:
        view.detach()
        # With a default timeout, making a socket object changes this.
        os.set_blocking(descriptor, is_blocking)


def _replace(descriptor: int, replacement: int) -> None:
    os.dup2(replacement, descriptor, inheritable=os.get_inheritable(descriptor))
    os.close(replacement)


def _reopen(descriptor: int, path: str | bytes) -> None:
    flags = fcntl.fcntl(descriptor, fcntl.F_GETFL)
    position = os.lseek(descriptor, 0, os.SEEK_CUR)
    own = os.open(path, flags & (os.O_ACCMODE | os.O_APPEND | os.O_SYNC))
    if not os.path.sameopenfile(own, descriptor):
        os.close(own)
        raise OSError(f"{path!r} has been replaced since it was preloaded, so a new worker cannot open it.")
    os.lseek(own, position, os.SEEK_SET)
    _replace(descriptor, own)


def _hang_up(descriptor: int) -> None:
    """A client that keeps connections alive takes this for one that its server has closed, and dials again."""
    ours, theirs = socket.socketpair()
    theirs.close()
    _replace(descriptor, ours.detach())


class Descriptors:
    def __init__(self, descriptors: Iterable[int], files: Iterable[FileIO]) -> None:
        """`descriptors` are those that the imports have left open."""
        names = {file.fileno(): file.name for file in files if not file.closed and isinstance(file.name, str | bytes)}
        self._paths: dict[int, str | bytes] = {}
        self._connections: list[int] = []
        self._statuses = {descriptor: os.fstat(descriptor) for descriptor in descriptors}
        for descriptor, status in self._statuses.items():
            if stat.S_ISSOCK(status.st_mode) and _is_connection(descriptor):
                self._connections.append(descriptor)
            # Writers that share a position do not overwrite each other.
            elif stat.S_ISREG(status.st_mode) and fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_WRONLY:
                name = names.get(descriptor)
                if path := _native.path_to_reopen(descriptor) or (name and os.path.abspath(name)):
                    self._paths[descriptor] = path

    def renew_in_worker(self) -> None:
        for descriptor in filter(self._is_unchanged, self._paths):
            _reopen(descriptor, self._paths[descriptor])
        for descriptor in filter(self._is_unchanged, self._connections):
            _hang_up(descriptor)

    def _is_unchanged(self, descriptor: int) -> bool:
        """A library may close its own in a fork."""
        try:
            return os.path.samestat(os.fstat(descriptor), self._statuses[descriptor])
        except OSError:
            return False
