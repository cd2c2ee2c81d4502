"""The ZeroMQ transport, which carries a connection's frames in place of its ring."""

import atexit
import os
from threading import Lock
from typing import Any

import zmq

from .._native import Connection, reserve_zeromq_endpoint
from .._protocol import MAX_FRAME_BYTES
from .channel import Frame


class ZeromqSockets:
    """A socket each way, because a ZeroMQ socket cannot send on one thread while it waits on another."""

    def __init__(self) -> None:
        self._context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        self.addresses: dict[str, str] = {}
        self._calls = self._bind("calls", zmq.PULL)
        self._replies = self._bind("replies", zmq.PUSH)

    def channel(self, connection: Connection) -> "ZeromqChannel":
        return ZeromqChannel(connection, self._calls, self._replies)

    def _bind(self, name: str, kind: int) -> zmq.Socket[bytes]:
        self.addresses[name], reservation = reserve_zeromq_endpoint()
        atexit.register(reservation.close)
        socket = self._context.socket(kind)
        # An endpoint may have no permissions, so the kernel's word on the peer's user is the only guard.
        socket.set(zmq.IPC_FILTER_UID, os.geteuid())
        socket.set(zmq.MAXMSGSIZE, MAX_FRAME_BYTES)
        socket.set(zmq.SNDHWM, 0)
        socket.set(zmq.RCVHWM, 0)
        socket.set(zmq.LINGER, 0)
        socket.bind(self.addresses[name])
        return socket


class ZeromqChannel:
    def __init__(self, connection: Connection, calls: zmq.Socket[bytes], replies: zmq.Socket[bytes]) -> None:
        self._connection = connection
        self._calls = calls
        self._replies = replies
        self._sending = Lock()

    def send(self, tensors: list[Any], body: bytes, /) -> None:
        frame = self._connection.pack(tensors, body)
        with self._sending:
            self._replies.send(frame)

    def receive(self, timeout: float | None, /) -> Frame | None:
        if timeout is not None and not self._calls.poll(int(timeout * 1000)):
            return None
        return self._connection.unpack(self._calls.recv())

    def arm(self) -> bool:
        return not self._calls.poll(0)

    def fileno(self) -> int:
        return self._calls.fileno()
