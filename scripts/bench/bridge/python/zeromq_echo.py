"""Sends back every message, unread."""

import os
import sys
import threading

import zmq


def exit_with_parent() -> None:
    # A ZeroMQ socket never reports that its peer has gone.
    sys.stdin.read()
    os._exit(0)


threading.Thread(target=exit_with_parent).start()
socket = zmq.Context().socket(zmq.PAIR)
socket.hwm = 0
socket.bind(sys.argv[4])
print("ready", flush=True)
receive, send = socket.recv, socket.send
while True:
    send(receive())
