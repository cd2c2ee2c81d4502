"""A host written from protocol/README.md alone, which sends a real worker whatever it is given."""

import fcntl
import json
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
        self.link, theirs = socket.socketpair()
        report, writer = os.pipe()
        memory, self.bell = os.memfd_create("ring"), os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        os.truncate(memory, 4096 + 2 * RING_CAPACITY)
        self.own_bell, bell_writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self.stream, their_stream = socket.socketpair()
        passed = (
            theirs.fileno(),
            writer,
            *((memory, self.bell, bell_writer, their_stream.fileno()) if transport == "ring" else ()),
        )
        # Out of the way first, since any may have one of the numbers that they are to get.
        moved = [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 10) for fd in passed]
        actions = [(os.POSIX_SPAWN_DUP2, fd, 3 + index) for index, fd in enumerate(moved)]
        # A session of its own, because a worker ends its whole process group.
        command = [sys.executable, BOOT, transport]
        self.pid = os.posix_spawn(sys.executable, command, os.environ, file_actions=actions, setsid=True)
        theirs.close()
        their_stream.close()
        for fd in (*moved, writer, bell_writer):
            os.close(fd)
        with open(report) as lines:
            self.report = json.loads(lines.readline())

        self.context = zmq.Context()
        if transport == "ring":
            self.calls = self.replies = FakeRing(HOST, memory, self.bell)
            self.send_control = lambda body: self.stream.sendall(struct.pack("<I", len(body)) + body)
        else:
            self.calls = self._connect(zmq.PUSH, "calls")
            self.replies = self._connect(zmq.PULL, "replies")
            self.send_control = self._connect(zmq.PUSH, "control").send
        os.close(memory)

        segment = os.memfd_create("vectors")
        os.write(segment, struct.pack("<1024f", *range(1024)))
        socket.send_fds(self.link, [struct.pack("<5Q", 1, 1, 0, 4096, 1)], [segment])
        os.close(segment)
        assert self.exchange(NO_TENSORS + pack([0, 1, None, 2, "numpy", None])) == [2, 1, None, 2]

    def _connect(self, kind, name):
        connection = self.context.socket(kind)
        connection.rcvtimeo = 20_000
        connection.reconnect_ivl = -1
        connection.connect(self.report[name])
        return connection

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
        self.stream.close()
        os.close(self.bell)
        os.close(self.own_bell)
