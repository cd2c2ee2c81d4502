import socket
from typing import Any

# The kernel caps these at its own limit.
BUFFER_BYTES = 4 << 20


def widen(connection: socket.socket) -> socket.socket:
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, BUFFER_BYTES)
    return connection


def send(connection: socket.socket, head: bytes, body: Any) -> None:
    """Sends both parts in one system call, without joining them."""
    sent = connection.sendmsg((head, body))
    if sent < len(head) + len(body):
        connection.sendall(head[sent:])
        connection.sendall(body[max(0, sent - len(head)) :])


def receive(connection: socket.socket, into: memoryview) -> bool:
    """Fills `into`, or says that the peer has gone."""
    received = 0
    while received < len(into):
        count = connection.recv_into(into[received:] if received else into, 0, socket.MSG_WAITALL)
        if count == 0:
            return False
        received += count
    return True
