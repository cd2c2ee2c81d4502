"""A host written from protocol/README.md alone, which sends a real worker whatever it is given."""

import json
import mmap
import os
import signal
import socket
import struct
import sys
from pathlib import Path

import msgspec
import zmq
from fake_ring import HOST, FakeRing

BOOT = Path(__file__).parents[1] / "tensorspan/_boot.py"
NO_TENSORS = struct.pack("<II", 8, 0)
# So small that nearly every frame wraps, or is larger than the ring.
RING_CAPACITY = 64
pack = msgspec.msgpack.encode


class FakeHost:
    def __init__(self, transport):
        self.control, theirs = socket.socketpair()
        actions = [(os.POSIX_SPAWN_DUP2, theirs.fileno(), 3)]
        # A session of its own, because a worker ends its whole process group.
        command = [sys.executable, BOOT, transport]
        self.pid = os.posix_spawn(sys.executable, command, os.environ, file_actions=actions, setsid=True)
        theirs.close()
        with self.control.makefile() as lines:
            self.report = json.loads(lines.readline())

        self.link, their_link = socket.socketpair()
        memory = os.memfd_create("ring")
        os.truncate(memory, 4096 + 2 * RING_CAPACITY)
        self.workers_signal, self.own_signal = (os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC) for _ in range(2))
        channels = [their_link.fileno(), memory, self.workers_signal[0], self.own_signal[1], self.own_signal[0]]
        socket.send_fds(self.control, [b"\0"], channels)
        their_link.close()

        self.context = zmq.Context()
        self.status = memoryview(mmap.mmap(memory, 0))[1024:1048].cast("Q")
        if transport == "ring":
            self.calls = self.replies = FakeRing(HOST, memory, self.workers_signal[1])
        else:
            self.calls = self._connect(zmq.PUSH, "calls")
            self.replies = self._connect(zmq.PULL, "replies")
        os.close(memory)

        segment = os.memfd_create("vectors")
        os.write(segment, struct.pack("<1024f", *range(1024)))
        socket.send_fds(self.link, [struct.pack("<5Q", 1, 1, 0, 4096, 1)], [segment])
        os.close(segment)
        assert self.exchange(NO_TENSORS + pack([0, 1, None, 2, "numpy"])) == [2, 1, None, 2]

    def _connect(self, kind, name):
        connection = self.context.socket(kind)
        connection.rcvtimeo = 20_000
        connection.reconnect_ivl = -1
        connection.connect(self.report[name])
        return connection

    def send_control(self, body):
        self.control.sendall(struct.pack("<I", len(body)) + body)

    def exchange(self, frame):
        self.calls.send(frame)
        return self.reply()

    def reply(self):
        reply = self.replies.recv()
        return msgspec.msgpack.decode(reply[struct.unpack_from("<I", reply)[0] :])

    def call(self, target, *args, head=NO_TENSORS):
        return self.exchange(head + pack([1, 2, None, 0, target, args, None, None, None]))

    def close(self):
        os.kill(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)
        self.context.destroy(linger=0)
        self.link.close()
        self.control.close()
        for end in (*self.workers_signal, *self.own_signal):
            os.close(end)
