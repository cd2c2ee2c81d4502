"""Carries one pool member's frames between Node and its actor."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from threading import Lock
from typing import Any

import msgspec
import ray

from .. import _native
from .. import _protocol as protocol
from .._bridge.channel import Frame
from .._bridge.control import send_report
from .._bridge.status import PrivateStatus, Status
from .._errors import TensorspanError
from .._serve.channel import ClientChannel
from . import batches
from .stopped import ask_whether_stopped

_POLL = 0.05
_SILENCE = 1.0
"""An actor that does not say for this long what it is running has a call that holds the GIL."""
_BATCH_FRAMES = 256
_LABELS = ("class_name:", "actor_id:", "pid:", "name:", "namespace:", "ip:")
_ANSWERS = (protocol.KIND_RESULT, protocol.KIND_ERROR, protocol.KIND_DONE)


class _Head(msgspec.Struct, array_like=True):
    kind: int
    id: float = 0


_head_of = msgspec.msgpack.Decoder(_Head).decode


def _explain(error: BaseException) -> str:
    """Ray's text, without the lines that name the actor."""
    lines = (line.strip() for line in str(error).splitlines())
    return " ".join(line for line in lines if line and not line.startswith(_LABELS)).rstrip(".")


class Relay:
    """The actor lives as long as the connection. Node's first control message has the variables to give it."""

    def __init__(self, control: _native.ControlSocket, start_actor: Callable[[dict[str, str]], Any]) -> None:
        self._control = control
        self._start_actor = start_actor
        self._wake_signal = _native.new_wake_signal()
        self._channel: ClientChannel | None = None
        self._actor: Any = None
        self._exchange: Any = None
        """The actor's method, which Ray would build afresh each time that it is looked up."""
        self._failure: BaseException | None = None
        self._lock = Lock()
        self._replies = batches.InOrder(self._deliver)
        self._batches = self._controls = 0
        self._status: Status = PrivateStatus()
        """The connection's status, which is kept here on the actor's behalf."""
        self._unanswered: dict[float, None] = {}
        self._cancelled: set[float] = set()
        self._is_stopping = False
        self._unfinished = ""
        self._asked_at: float | None = None
        self._next_question = 0.0
        self._description: dict[str, Any] = {}
        self._heard_at = 0.0
        """When the actor last sent anything, or was given a call while it had none."""
        self._is_checking_process = self._is_stopped = False

    def run(self) -> None:
        try:
            self._relay(self._accept_channel())
        except EOFError:
            pass
        except Exception as error:
            send_report(self._control, error=_explain(error))
        finally:
            if self._actor is not None:
                with suppress(Exception):
                    ray.kill(self._actor)
            self._control.close()
            with self._lock:
                self._status = PrivateStatus()
                if self._channel:
                    self._channel.close()

    def _accept_channel(self) -> ClientChannel:
        while self._control not in self._wait(None):
            pass
        connection = self._control.accept_channels()
        self._status = connection.status()
        self._channel = ClientChannel(connection, self._wake_signal)
        return self._channel

    def _relay(self, channel: ClientChannel) -> None:
        while self._failure is None:
            timeout: float | None = None
            if channel.has_backlog:
                channel.flush(_POLL)
                timeout = 0
            if self._cancelled or self._is_stopping:
                self._ask_what_runs()
                timeout = _POLL if timeout is None else 0
            elif self._unanswered:
                if time.monotonic() - self._heard_at > _SILENCE:
                    self._ask_what_runs()
                timeout = _SILENCE if timeout is None else 0
            if self._actor is None:
                ready = self._wait(timeout)
            else:
                ready = self._wait(timeout if channel.arm() else 0, channel)
                self._forward(channel)
            if self._control in ready:
                for body in self._control.read():
                    self._obey(body)
        # An actor's last log records may not have fitted in the ring.
        if channel.has_backlog:
            channel.flush(_SILENCE)
        raise self._failure

    def _wait(self, timeout: float | None, channel: ClientChannel | None = None) -> list[object]:
        ready = _native.wait_for_input((self._control, self._wake_signal, channel), timeout)
        if self._wake_signal in ready:
            self._wake_signal.clear()
        return ready

    def _obey(self, body: bytes) -> None:
        if self._actor is None:
            self._actor = self._start_actor(msgspec.json.decode(body))
            self._exchange = self._actor.exchange
            self._then(self._actor.describe.remote(), self._on_start)
            return
        head = _head_of(body)
        if head.kind == protocol.CONTROL_CANCEL:
            self._cancelled.add(head.id)
        elif head.kind == protocol.CONTROL_FORGET:
            self._cancelled.discard(head.id)
        elif head.kind == protocol.CONTROL_SHUTDOWN:
            self._is_stopping = True
        self._actor.control.remote(self._controls, body)
        self._controls += 1

    def _forward(self, channel: ClientChannel) -> None:
        frames: list[Frame] = []
        while len(frames) < _BATCH_FRAMES and (frame := channel.receive(0)):
            frames.append(self._inspect(*frame))
            # Asking an empty ring for more would spin.
            if channel.arm():
                break
        if frames:
            self._then(self._exchange.remote(*batches.pack(self._batches, frames)), self._on_batch)
            self._batches += 1

    def _inspect(self, tensors: Any, body: bytes) -> Frame:
        head = _head_of(body)
        if head.kind == protocol.KIND_CALL:
            if not self._unanswered:
                self._heard_at = time.monotonic()
            self._unanswered[head.id] = None
            # Nobody can tell whether a lost actor started a call, so each that leaves here counts as started.
            self._status.last_started = int(head.id)
        return tensors, body

    def _ask_what_runs(self) -> None:
        now = time.monotonic()
        if self._asked_at is None:
            if now >= self._next_question:
                self._asked_at, self._next_question = now, now + _POLL / 2
                self._then(self._actor.running.remote(), self._on_running)
        elif now - self._asked_at > _SILENCE:
            self._status.running = int(min(self._unanswered.copy(), default=0))
            if not self._is_checking_process and self._description and now >= self._next_question:
                self._is_checking_process, self._next_question = True, now + _SILENCE / 2
                asked = ask_whether_stopped(self._description["node"], self._description["pid"])
                asked.future().add_done_callback(self._on_process_checked)

    def _on_process_checked(self, answer: Future[bool]) -> None:
        """A check that fails says nothing about the actor."""
        self._is_checking_process = False
        self._report_stopped(self._asked_at is not None and not answer.exception() and answer.result())

    def _report_stopped(self, is_stopped: bool) -> None:
        if is_stopped != self._is_stopped:
            self._is_stopped = is_stopped
            send_report(self._control, stopped=is_stopped)

    def _then(self, reference: Any, use: Callable[[Any], None]) -> None:
        """`use` runs on a thread of Ray's, so it must not wait."""

        def settle(future: Future[Any]) -> None:
            try:
                use(future.result())
            except Exception as error:
                self._failure = self._failure or error
                self._wake_signal.send()

        reference.future().add_done_callback(settle)

    def _on_start(self, description: dict[str, Any]) -> None:
        self._description = description
        send_report(self._control, **description)
        self._then(self._actor.listen.remote(), self._on_heard)

    def _on_heard(self, batch: Any) -> None:
        self._on_batch(batch)
        self._then(self._actor.listen.remote(), self._on_heard)

    def _on_running(self, answer: tuple[float, str]) -> None:
        call, unfinished = answer
        self._asked_at = None
        self._report_stopped(False)
        if unfinished != self._unfinished:
            self._unfinished = unfinished
            send_report(self._control, unfinished=unfinished)
        self._status.running = int(call)

    def _on_batch(self, batch: Any) -> None:
        self._heard_at = time.monotonic()
        if batch is not None:
            numbered = batches.unpack(batch, ()) if type(batch) is bytes else batches.unpack(batch[0], batch[1:])
            with self._lock:
                self._replies.add(*numbered)

    def _deliver(self, frames: list[Frame]) -> None:
        for tensors, body in frames:
            if isinstance(tensors, TensorspanError):
                raise tensors
            if self._channel:
                self._channel.send(list(tensors), body)
            head = _head_of(body)
            if head.kind in _ANSWERS:
                self._unanswered.pop(head.id, None)
