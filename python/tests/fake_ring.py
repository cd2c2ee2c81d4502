"""One end of the ring, written from protocol/README.md alone. It polls, and wakes the peer for every move."""

import mmap
import os
import struct
import time
from contextlib import suppress

HOST, WORKER = 0, 1


class FakeRing:
    def __init__(self, side, memory, peer_signal):
        view = memoryview(mmap.mmap(memory, 0))
        self.capacity = (len(view) - 4096) // 2
        # Written is at [0] and consumed at [16].
        self.ours, self.theirs = (view[512 * s : 512 * s + 136].cast("Q") for s in (side, 1 - side))
        self.outgoing, self.incoming = (view[4096 + s * self.capacity :] for s in (side, 1 - side))
        self.peer_signal = peer_signal

    def send(self, frame):
        self.write(struct.pack("<I", len(frame)) + frame)

    def recv(self):
        return self.read(struct.unpack("<I", self.read(4))[0])

    def has_input(self):
        return self.theirs[0] != self.theirs[16]

    def play(self, vector):
        """Sends one of the `streams` vectors."""
        for piece in vector["pieces"]:
            self._wait(lambda: self.ours[0] == self.ours[16])
            self.write(bytes.fromhex(piece))
        self._advance(self.ours, 0, vector.get("skew", 0))

    def write(self, data):
        while data:
            count = min(len(data), self._wait(lambda: self.capacity - (self.ours[0] - self.ours[16])))
            for index in range(count):
                self.outgoing[(self.ours[0] + index) % self.capacity] = data[index]
            self._advance(self.ours, 0, count)
            data = data[count:]

    def read(self, size):
        data = bytearray()
        while len(data) < size:
            count = min(size - len(data), self._wait(lambda: self.theirs[0] - self.theirs[16]))
            data.extend(self.incoming[(self.theirs[16] + index) % self.capacity] for index in range(count))
            self._advance(self.theirs, 16, count)
        return bytes(data)

    def _advance(self, counters, index, amount):
        counters[index] = (counters[index] + amount) % 2**64
        # A signal that has no room is pending already.
        with suppress(BlockingIOError):
            os.write(self.peer_signal, struct.pack("<Q", 1))

    def _wait(self, amount):
        deadline = time.monotonic() + 20
        while not (found := amount()):
            assert time.monotonic() < deadline, "the peer has stopped"
            time.sleep(0.0002)
        return found
