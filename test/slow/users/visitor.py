"""Becomes the user in the first argument, tries one thing on a process of the test's, and prints what came of it."""

import contextlib
import json
import os
import socket
import struct
import sys

import msgspec
import zmq
from zmq.utils.monitor import recv_monitor_message

CALL = 1


def is_admitted(each, name):
    monitor = each.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED)
    each.set(zmq.RECONNECT_IVL, -1)
    each.connect(f"ipc://{name}")
    return recv_monitor_message(monitor)["event"] == zmq.EVENT_HANDSHAKE_SUCCEEDED


def call(names, folder):
    """Has a spawned worker make `folder`. Gives the number of sockets that let it in."""
    context = zmq.Context()
    sockets = [(context.socket(kind), name) for name in names for kind in (zmq.PUSH, zmq.PULL)]
    admitted = [each for each, name in sockets if is_admitted(each, name)]
    frame = struct.pack("<II", 8, 0) + msgspec.msgpack.encode(
        [CALL, 1000, None, 0, "os:mkdir", [folder], None, None, None]
    )
    for each in admitted:
        if each.type == zmq.PUSH:
            each.send(frame)
    context.destroy(linger=10_000)
    return len(admitted)


def dial(address):
    """Gives a server's greeting, and whether the server then hung up. `address` is an abstract name."""
    with socket.socket(socket.AF_UNIX) as control:
        control.connect(f"\0{address}")
        with control.makefile("rb") as reports:
            greeting = json.loads(reports.readline())
            return {**greeting, "hasHungUp": "error" in greeting and reports.read() == b""}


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
