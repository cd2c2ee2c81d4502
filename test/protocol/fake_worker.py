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

control = socket.socket(fileno=3)
control.setblocking(True)
uses_ring = sys.argv[-1] == "ring"
kinds = {} if uses_ring else {"calls": zmq.PULL, "replies": zmq.PUSH}
context = zmq.Context()
sockets = {name: context.socket(kind) for name, kind in kinds.items()}
addresses = {name: f"ipc://@tensorspan-test-{os.urandom(8).hex()}" for name in sockets}
for name, each in sockets.items():
    each.bind(addresses[name])
control.sendall(json.dumps({"protocol": int(os.environ.get("PROTOCOL", "2")), **addresses}).encode() + b"\n")
link_end, memory, _, hosts_signal, _ = socket.recv_fds(control, 1, 5)[1]
calls, replies = [FakeRing(WORKER, memory, hosts_signal)] * 2 if uses_ring else (sockets["calls"], sockets["replies"])

link = socket.socket(fileno=link_end)
segment = os.memfd_create("vectors")
os.write(segment, struct.pack("<1024f", *range(1024)))
socket.send_fds(link, [struct.pack("<5Q", 1, 1, 0, 4096, 1)], [segment])

while not select.select([control], [], [], 0.001)[0]:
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
