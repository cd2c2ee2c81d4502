"""The functions that tensorspan calls. As a script, the same work behind a bare ZeroMQ socket."""

import os
import sys
from functools import cache
from threading import Thread

import numpy as np
import zmq
from numpy.typing import NDArray


@cache
def pattern(size: int) -> NDArray[np.uint8]:
    return np.resize(np.arange(251, dtype=np.uint8), size)


def digest(array: NDArray[np.uint8]) -> int:
    return int(array[::4096].sum())


def serve(direction: str, size: int, chunk: int) -> None:
    socket = zmq.Context().socket(zmq.DEALER)
    public, secret = zmq.curve_keypair()
    socket.set(zmq.CURVE_SERVER, 1)
    socket.set(zmq.CURVE_SECRETKEY, secret)
    socket.bind("tcp://127.0.0.1:*")
    print(socket.get_string(zmq.LAST_ENDPOINT), public.decode(), flush=True)
    target = np.empty(size, np.uint8)
    while True:
        if direction == "fetch":
            socket.recv()
            for at in range(0, size, chunk):
                socket.send(pattern(size)[at : at + chunk].data, copy=False)
        elif chunk == size:
            socket.send_string(str(digest(np.frombuffer(socket.recv(copy=False).buffer, np.uint8))))
        else:
            for at in range(0, size, chunk):
                target[at : at + chunk] = np.frombuffer(socket.recv(copy=False).buffer, np.uint8)
            socket.send_string(str(digest(target)))


if __name__ == "__main__":
    Thread(target=serve, args=(sys.argv[1], int(sys.argv[2]), int(sys.argv[3])), daemon=True).start()
    sys.stdin.read()
    os._exit(0)
