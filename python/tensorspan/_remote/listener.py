"""The listening socket, and the one thread that uses it. That thread runs none of the user's code."""

import json
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import zmq

from .. import _native
from .. import _protocol as protocol
from .._bridge.messages.incoming import malformed
from .._errors import TensorspanError
from . import wire
from .client import Client
from .keys import Keys

_PROBE_SECONDS = 0.25
_HANG_UP_SECONDS = 3
_BATCH = 32
_COPIED_BYTES = 1 << 16

NewClient = Callable[[Callable[[bytes, Any], None], tuple[int, int], _native.WakeSignal], Client]


def _json(**fields: object) -> bytes:
    return json.dumps(fields).encode()


class Listener:
    def __init__(self, endpoint: str, keys: Keys, limit: int, new_client: NewClient) -> None:
        self._keys = keys
        self._limit = limit
        self._new_client = new_client
        self._wake_signal = _native.new_wake_signal()
        self._is_closing = False
        self._clients: dict[bytes, Client] = {}
        self._tokens: dict[bytes, bytes] = {}
        self._lost: set[bytes] = set()
        self._leaving: set[bytes] = set()
        self._poller = zmq.Poller()
        self._context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        self._authenticator = self._context.socket(zmq.REP)
        self._authenticator.bind("inproc://zeromq.zap.01")
        self._socket = socket = self._context.socket(zmq.ROUTER)
        # With a domain, ZeroMQ also refuses its oldest wire format, which an HTTP request from a web page can pass for.
        socket.set(zmq.ZAP_DOMAIN, b"tensorspan")
        socket.set(zmq.CURVE_SERVER, 1)
        socket.set(zmq.CURVE_SECRETKEY, keys.secret)
        socket.set(zmq.IPV6, "[" in endpoint)
        socket.set(zmq.ROUTER_MANDATORY, 1)
        socket.set(zmq.MAXMSGSIZE, wire.MAX_PART)
        # Credit bounds the queues. A full one would stop ZeroMQ's thread reading, and so answering heartbeats.
        socket.set(zmq.SNDHWM, 0)
        socket.set(zmq.RCVHWM, 0)
        socket.set(zmq.HEARTBEAT_IVL, wire.HEARTBEAT_MS)
        socket.set(zmq.HEARTBEAT_TIMEOUT, wire.SILENCE_MS)
        try:
            socket.bind(endpoint)
        except zmq.ZMQError as error:
            self._context.destroy(0)
            raise TensorspanError(
                "ERR_CONNECT", f"Cannot listen on {endpoint}: {zmq.strerror(error.errno or 0)}."
            ) from None
        self.address = socket.get_string(zmq.LAST_ENDPOINT)

    def close(self) -> None:
        """Has `run` return once the clients have been disconnected. Any thread or signal handler may call this."""
        self._is_closing = True
        self._wake_signal.send()

    def run(self) -> None:
        for source in (self._socket, self._authenticator, self._wake_signal):
            self._poller.register(source, zmq.POLLIN)
        next_probe = 0.0
        while self._clients or not self._is_closing:
            ready = dict(self._poller.poll(int(_PROBE_SECONDS * 1000) if self._clients else None))
            # ZeroMQ's poller names a source that is not its own socket by its `fileno`.
            if self._wake_signal.fileno() in ready:
                self._wake_signal.clear()
            if self._authenticator in ready:
                self._authenticate()
            if self._socket in ready:
                self._read()
            if is_probing := time.monotonic() >= next_probe:
                next_probe = time.monotonic() + _PROBE_SECONDS
            self._serve_clients(is_probing=is_probing)
        self._wait_for_hang_ups()
        self._context.destroy(0)

    def _wait_for_hang_ups(self) -> None:
        """Waits for the clients to hang up, because ZeroMQ drops what they have yet to read when we do."""
        deadline = time.monotonic() + _HANG_UP_SECONDS
        while (staying := self._leaving - self._lost) and time.monotonic() < deadline:
            time.sleep(0.01)
            self._read()
            for peer in staying:
                self._send(peer, wire.PROBE, b"")

    def _serve_clients(self, *, is_probing: bool) -> None:
        for peer, client in list(self._clients.items()):
            client.flush()
            # A ROUTER tells of a lost peer only by failing to send to it.
            if is_probing:
                self._send(peer, wire.PROBE, b"")
            if peer in self._lost:
                self._disconnect(peer)
            elif (report := client.final_report) is not None:
                client.flush()
                self._disconnect(peer, **report)
            elif self._is_closing:
                client.close_soon()
        self._lost.clear()

    def _authenticate(self) -> None:
        version, request, _, _, _, mechanism, *credentials = self._authenticator.recv_multipart()
        is_allowed = mechanism == b"CURVE" and credentials[0] in self._keys.allowed
        self._authenticator.send_multipart([version, request, b"200" if is_allowed else b"400", b"", b"", b""])

    def _send(self, peer: bytes, kind: bytes, payload: Any) -> None:
        try:
            self._socket.send(peer, zmq.SNDMORE | zmq.DONTWAIT)
        except zmq.ZMQError:
            self._lost.add(peer)
            return
        self._socket.send(kind, zmq.SNDMORE)
        self._socket.send(payload, copy=len(payload) < _COPIED_BYTES)

    def _read(self) -> None:
        with suppress(zmq.Again):
            for _ in range(_BATCH):
                peer, *parts = self._socket.recv_multipart(zmq.DONTWAIT, copy=False)
                self._take(peer.bytes, parts)

    def _take(self, peer: bytes, parts: list[zmq.Frame]) -> None:
        try:
            if len(parts) != 2:
                raise ValueError(f"it has {len(parts)} parts, not 2")
            kind, payload = parts[0].bytes, parts[1].buffer
            if kind == wire.CONTROL:
                if client := self._clients.get(self._tokens.get(bytes(payload[: wire.TOKEN_BYTES]), b"")):
                    client.control(bytes(payload[wire.TOKEN_BYTES :]))
            elif client := self._clients.get(peer):
                client.take(kind, payload)
            elif kind == wire.OPEN:
                self._accept(peer, json.loads(bytes(payload)))
        except (ValueError, RecursionError) as error:
            self._disconnect(peer, error=str(malformed(str(error))), code="ERR_PROTOCOL")
        except (TensorspanError, OSError, MemoryError, RuntimeError) as error:
            self._disconnect(peer, error=str(error) or type(error).__name__, code=getattr(error, "code", "ERR_SYSTEM"))

    def _accept(self, peer: bytes, hello: object) -> None:
        reply = partial(_json, protocol=protocol.VERSION)
        match hello:
            case _ if self._is_closing:
                self._send(peer, wire.OPEN, reply(error="It is closing."))
            case {"protocol": protocol.VERSION, "maxMessageBytes": int(limit)} if wire.LEAST_LIMIT <= limit < 2**53:
                client = self._new_client(partial(self._send, peer), (self._limit, limit), self._wake_signal)
                self._clients[peer] = client
                token = client.token
                self._tokens[token] = peer
                fields = reply(pid=os.getpid(), python=sys.executable, token=token.hex(), maxMessageBytes=self._limit)
                self._send(peer, wire.OPEN, fields)
            case _:
                self._send(peer, wire.OPEN, reply(error="The greeting is of another version, or malformed."))

    def _disconnect(self, peer: bytes, **report: object) -> None:
        """A ROUTER cannot hang up, so whatever else the peer sends is ignored."""
        if client := self._clients.pop(peer, None):
            self._tokens = {token: owner for token, owner in self._tokens.items() if owner != peer}
            client.drop()
            if self._is_closing:
                self._leaving.add(peer)
        self._send(peer, wire.BYE, _json(**report))
