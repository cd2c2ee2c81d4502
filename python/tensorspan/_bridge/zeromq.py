"""The ZeroMQ transport."""

import os
from threading import Lock
from typing import Any

import zmq

from .._native import Link
from .._protocol import MAX_FRAME_BYTES
from .channel import Frame


class BoundSocket:
    """A socket under a random abstract name, which leaves no file behind."""

    def __init__(self, context: zmq.Context[Any], kind: int) -> None:
        self.address = f"ipc://@tensorspan-{os.urandom(16).hex()}"
        self.socket: zmq.Socket[bytes] = context.socket(kind)
        # An abstract name has no permissions, so the kernel's word on the peer's user is the only guard.
        self.socket.set(zmq.IPC_FILTER_UID, os.geteuid())
        self.socket.set(zmq.MAXMSGSIZE, MAX_FRAME_BYTES)
        self.socket.set(zmq.SNDHWM, 0)
        self.socket.set(zmq.RCVHWM, 0)
        self.socket.set(zmq.LINGER, 0)
        self.socket.bind(self.address)

    def read(self, timeout: float | None) -> bytes | None:
        if timeout is not None and not self.socket.poll(int(timeout * 1000)):
            return None
        return self.socket.recv()

    def wait(self, timeout: float | None) -> list[bytes]:
        body = self.read(timeout)
        return [] if body is None else [body]


class ZeromqChannel:
    """A socket each way, because a ZeroMQ socket cannot send on one thread while it waits on another."""

    def __init__(self, link: Link) -> None:
        context = zmq.Context()
        self.control = BoundSocket(context, zmq.PULL)
        self.incoming = BoundSocket(context, zmq.PULL)
        self.outgoing = BoundSocket(context, zmq.PUSH)
        self.addresses = {
            "calls": self.incoming.address,
            "replies": self.outgoing.address,
            "control": self.control.address,
        }
        self._link = link
        self._sending = Lock()

    def send(self, tensors: list[Any], body: bytes, /) -> None:
        frame = self._link.pack(tensors, body)
        with self._sending:
            self.outgoing.socket.send(frame)

    def receive(self, timeout: float | None, /) -> Frame | None:
        frame = self.incoming.read(timeout)
        return None if frame is None else self._link.unpack(frame)

    def arm(self) -> bool:
        return not self.incoming.socket.poll(0)

    def fileno(self) -> int:
        return self.incoming.socket.fileno()
