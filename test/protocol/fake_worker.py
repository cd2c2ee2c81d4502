"""A worker written from protocol/README.md alone. It answers a call by sending the frame that its arguments spell."""

import json
import os
import select
import socket
import struct
import sys

import msgspec
import zmq
from fake_ring import WORKER, FakeRing

link = socket.socket(fileno=3)
segment = os.memfd_create("vectors")
os.write(segment, struct.pack("<1024f", *range(1024)))
socket.send_fds(link, [struct.pack("<5Q", 1, 1, 0, 4096, 1)], [segment])

uses_ring = sys.argv[-1] == "ring"
kinds = {} if uses_ring else {"calls": zmq.PULL, "replies": zmq.PUSH, "control": zmq.PULL}
context = zmq.Context()
sockets = {name: context.socket(kind) for name, kind in kinds.items()}
addresses = {name: f"ipc://@tensorspan-test-{os.urandom(8).hex()}" for name in sockets}
for name, each in sockets.items():
    each.bind(addresses[name])
os.write(4, json.dumps({"protocol": int(os.environ.get("PROTOCOL", "2")), **addresses}).encode() + b"\n")
calls, replies = [FakeRing(WORKER, 5, 7)] * 2 if uses_ring else (sockets["calls"], sockets["replies"])

parent = os.getppid()
while (
    not (select.select([8], [], [], 0.001)[0] if uses_ring else sockets["control"].poll(1)) and os.getppid() == parent
):
    if not (calls.has_input() if uses_ring else calls.poll(0)):
        continue
    frame = calls.recv()
    match msgspec.msgpack.decode(frame[struct.unpack_from("<I", frame)[0] :]):
        case [0, call, *_] if "MUTE" not in os.environ:
            replies.send(struct.pack("<II", 8, 0) + msgspec.msgpack.encode([2, call, None, 2]))
        case [1, _, _, _, "fake:send", [digits], *_]:
            replies.send(bytes.fromhex(digits))
        case [1, _, _, _, "fake:play", [vector], *_]:
            replies.play(json.loads(vector))
os._exit(0)
