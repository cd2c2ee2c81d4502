"""Turns a name into a listening socket. src/local/address.ts has the same rules."""

import errno
import os
import re
import socket
import struct
from hashlib import sha256

from .._errors import TensorspanError, bad_argument

_MAX_PLAIN_BYTES = 80
_NOT_IN_A_NAME = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_CREDENTIALS = struct.Struct("iII")


def address_of(name: str) -> bytes:
    """An abstract address, which the kernel frees however the process ends."""
    if not isinstance(name, str) or not name or _NOT_IN_A_NAME.search(name):
        raise bad_argument("the name", "text that is not empty and has no control characters", name)
    if "://" in name:
        raise TensorspanError("ERR_UNSUPPORTED", f'Cannot serve {name!r:.60}: "://" is kept for remote addresses.')
    encoded = name.encode()
    tail = b"/" + encoded if len(encoded) <= _MAX_PLAIN_BYTES else b"#" + sha256(encoded).hexdigest().encode()
    return b"\0tensorspan/%d%b" % (os.geteuid(), tail)


def listen(name: str) -> socket.socket:
    address = address_of(name)
    listener = socket.socket(socket.AF_UNIX)
    try:
        listener.setblocking(False)
        listener.bind(address)
        listener.listen(socket.SOMAXCONN)
    except OSError as error:
        listener.close()
        if error.errno != errno.EADDRINUSE:
            raise
        problem = f"The name {name!r:.100} is being served already. Close that server, or choose another name."
        raise TensorspanError("ERR_NAME_IN_USE", problem) from None
    return listener


def peer_of(client: socket.socket) -> tuple[int, int]:
    """Its process and user, on the kernel's word. An abstract address has no permissions, so this is the only guard."""
    pid, uid, _ = _CREDENTIALS.unpack(client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))
    return pid, uid
