"""Turns frames into messages and back, and sorts what arrives."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from .. import _protocol as protocol
from .._errors import TensorspanError
from .._values.decode import Decoder
from .._values.encode import Encoder
from .._values.function import Invoke, is_function_of
from .channel import Channel, Frame
from .failures import describe, javascript_cause
from .mailbox import Mailbox
from .memory_reports import MemoryReports
from .packing import DecodeError, pack, unpack
from .protocol import Message, malformed
from .references import References

Letter = tuple[Message, Sequence[Any] | TensorspanError, Sequence[Any]]
"""A message, its tensors or the reason to refuse it, and the objects that it refers to."""


class Courier:
    def __init__(
        self, channel: Channel, to_tensor: Callable[[Any], Any], to_array: Callable[[Any, str], Any], invoke: Invoke
    ) -> None:
        self.calls: deque[Letter] = deque()
        self.inboxes: dict[float, deque[Letter]] = {}
        self.mailbox = Mailbox(channel, self._read)
        self.references = References(invoke)
        self.library = "numpy"
        self.is_forked = False
        self._channel = channel
        self._memory_reports = MemoryReports()
        self._to_tensor = to_tensor
        self._to_array = to_array

    def encoder(self, *, keeps_parameters: bool = True) -> Encoder:
        return Encoder(self._to_tensor, keeps_parameters=keeps_parameters, invoke=self.references.invoke)

    def decoder(self, tensors: Sequence[Any], objects: Sequence[Any], library: str | None) -> Decoder:
        return Decoder(tensors, objects, library or self.library, self._to_array, library)

    def send(self, kind: int, identifier: int, encoder: Encoder | None, fields: list[Any]) -> None:
        references = None
        if encoder and encoder.objects:
            if (used := self._memory_reports.take()) is not None:
                self.send(protocol.KIND_MEMORY, 0, None, [used])
            references = self.references.register(encoder.objects)
        try:
            self._channel.send(encoder.tensors if encoder else [], pack([kind, identifier, references, *fields]))
        except Exception:
            self.references.release(references or ())
            raise

    def send_error(self, identifier: int, error: BaseException) -> None:
        encoder = self.encoder()
        if is_function_of(cause := javascript_cause(error), self.references.invoke):
            encoder.objects.append(cause)
        self.send(protocol.KIND_ERROR, identifier, encoder, describe(error))

    def send_releases(self) -> None:
        if dropped := self.references.take_dropped():
            self.send(protocol.KIND_RELEASE, 0, None, [dropped])

    def close_inbox(self, callback: int) -> None:
        # The reader may be about to append, so what is left is passed on after it has had its turn: see `_deliver`.
        self._requeue(self.inboxes.pop(callback))

    def _requeue(self, inbox: deque[Letter]) -> None:
        try:
            while True:
                letter = inbox.popleft()
                if letter[0][0] == protocol.KIND_CALL:
                    self.calls.append(letter)
        except IndexError:
            self.mailbox.announce()

    def refuse(self, error: Exception) -> None:
        """Reports a frame that cannot be read, and so has no id."""
        self.send_error(0, error if isinstance(error, TensorspanError) else malformed(str(error)))

    def _read(self, timeout: float | None) -> None:
        try:
            frame = self._channel.receive(timeout)
        except TensorspanError as error:
            return self.refuse(error)
        return None if frame is None else self.sort(frame)

    def sort(self, frame: Frame) -> None:
        """Puts a frame's message where it is waited for. For the thread that is reading."""
        tensors, body = frame
        try:
            message = unpack(body)
            if type(message) is not list or len(message) < 4 or type(message[1]) not in (int, float):
                raise ValueError("it lacks a kind, an id, references or fields")
        except (DecodeError, ValueError, RecursionError) as error:
            self.refuse(error)
            return

        # References are resolved on arrival, so a release that follows cannot overtake a call that is still queued.
        objects: Sequence[Any] = ()
        if message[2] is not None:
            try:
                objects = self.references.resolve(message[2])
            except TensorspanError as error:
                tensors = error
        if message[0] == protocol.KIND_CALL and not message[3]:
            self.calls.append((message, tensors, objects))
        else:
            self._deliver((message, tensors, objects))

    def _deliver(self, letter: Letter) -> None:
        match letter[0]:
            case [protocol.KIND_RELEASE, _, _, list(references), *_] if all(
                type(r) in (int, float) for r in references
            ):
                self.mailbox.drop_later(self.references.release(references))
            case [protocol.KIND_CALL, _, _, int() | float() as callback, *_] | [
                protocol.KIND_RESULT | protocol.KIND_ERROR,
                int() | float() as callback,
                *_,
            ]:
                inbox = self.inboxes.get(callback, deque())
                inbox.append(letter)
                if callback not in self.inboxes:
                    self._requeue(inbox)
            case _:
                self.calls.append(letter)
