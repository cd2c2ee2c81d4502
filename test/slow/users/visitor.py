"""Becomes the user in the first argument, tries one thing on a process of the test's, and prints what came of it."""

import contextlib
import json
import os
import struct
import sys

import msgspec
import zmq
from zmq.utils.monitor import recv_monitor_message

CALL = 1


def is_admitted(socket, name):
    monitor = socket.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED)
    socket.set(zmq.RECONNECT_IVL, -1)
    socket.connect(f"ipc://{name}")
    return recv_monitor_message(monitor)["event"] == zmq.EVENT_HANDSHAKE_SUCCEEDED


def call(names, folder):
    """Has a spawned worker make `folder`. Gives the number of sockets that let it in."""
    context = zmq.Context()
    sockets = [(context.socket(kind), name) for name in names for kind in (zmq.PUSH, zmq.PULL)]
    admitted = [socket for socket, name in sockets if is_admitted(socket, name)]
    frame = struct.pack("<II", 8, 0) + msgspec.msgpack.encode(
        [CALL, 1000, None, 0, "os:mkdir", [folder], None, None, None]
    )
    for socket in admitted:
        if socket.type == zmq.PUSH:
            socket.send(frame)
    context.destroy(linger=10_000)
    return len(admitted)


def read(places, secret):
    """Gives the kinds of place that have `secret`."""
    found = set()
    for kind, path, offset in places:
        with contextlib.suppress(PermissionError, FileNotFoundError), open(path, "rb", buffering=0) as file:
            if secret.encode() in os.pread(file.fileno(), 1 << 20, offset):
                found.add(kind)
    return sorted(found)


user, action, arguments = json.loads(sys.argv[1])
os.setgroups([])
os.setgid(user)
os.setuid(user)
print(json.dumps(globals()[action](*arguments)))
