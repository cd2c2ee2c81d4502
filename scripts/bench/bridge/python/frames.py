"""Serves the frames of ../frames.ts on a Unix socket or, given no path, on the standard streams."""

import socket
import sys

import numpy as np
import work
from sockets import receive, send, widen

HEADER_BYTES = 8

job, size, arrays = sys.argv[1], int(sys.argv[2]), sys.argv[3]
request = np.empty(HEADER_BYTES + size, np.uint8).data
call = work.over_buffer(job, arrays, request[HEADER_BYTES:])

if len(sys.argv) > 4:
    listener = socket.create_server(sys.argv[4], family=socket.AF_UNIX)
    print("ready", flush=True)
    source = sink = widen(listener.accept()[0])
else:
    # Node's pipes are socket pairs.
    source, sink = socket.socket(fileno=0), widen(socket.socket(fileno=1))

if job == "noop":
    while data := source.recv(HEADER_BYTES):
        sink.send(data)
else:
    while receive(source, request):
        result = call()
        send(sink, len(result).to_bytes(HEADER_BYTES, "little"), result)
