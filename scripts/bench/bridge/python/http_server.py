"""Raw bytes over one keep-alive connection. It parses less than any framework, and copies nothing that it need not."""

import socket
import sys

import numpy as np
import work
from sockets import receive, send

job, size, arrays = sys.argv[1], int(sys.argv[2]), sys.argv[3]
body = np.empty(size, np.uint8).data
call = work.over_buffer(job, arrays, body)

listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
connection = listener.accept()[0]
connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

pending = b""
while data := connection.recv(65536):
    pending += data
    _, blank_line, start = pending.partition(b"\r\n\r\n")
    if not blank_line:
        continue
    pending = b""
    body[: len(start)] = start
    if not receive(connection, body[len(start) :]):
        break
    result = call()
    # Without the hint, the client would hang up while the other contenders take their turns.
    send(connection, b"HTTP/1.1 200 OK\r\nkeep-alive: timeout=600\r\ncontent-length: %d\r\n\r\n" % len(result), result)
