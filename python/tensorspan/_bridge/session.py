"""Serves one host's calls, in order: on a worker's main thread, or in the jobs of a server's executor."""

import os
import sys
from collections.abc import Callable, Sequence
from types import CoroutineType
from typing import TYPE_CHECKING, Any, NoReturn

from .. import _protocol as protocol
from .._errors import Cancelled, TensorspanError
from .._values.hints import hints_for
from .callbacks import Callbacks
from .channel import Channel
from .courier import Courier, Letter
from .iterators import drop_handles, iterator_for
from .modes import SavedModes
from .operations import OPERATIONS, Exhausted
from .protocol import Message, malformed
from .targets import Targets
from .variables import variable_operations

if sys.platform != "emscripten":
    from .express import serve_express

if TYPE_CHECKING:
    from .._native import Ring
    from .allocators import Allocators
    from .coroutines import EventLoop
    from .interrupts import Interrupts

_AS_IS = frozenset((type(None), bool, float))
_NO_KWARGS: dict[str, Any] = {}


def _end_forked_child(error: BaseException | None) -> NoReturn:
    """With the status that a script would have, but without the parent's exit handlers."""
    if isinstance(error, SystemExit) and isinstance(error.code, int | None):
        os._exit((error.code or 0) & 0xFF)
    if error is not None:
        sys.excepthook(type(error), error, error.__traceback__)
    os._exit(0 if error is None else 1)


class Session:
    def __init__(
        self,
        channel: Channel,
        interrupts: "Interrupts",
        *,
        to_tensor: Callable[[Any], Any],
        to_array: Callable[[Any, str], Any],
        stats: Callable[[], dict[str, Any]],
        allocators: "Allocators | None" = None,
        ring: "Ring | None" = None,
        targets: Targets | None = None,
        namespace: dict[str, Any] | None = None,
        new_loop: "Callable[[], EventLoop] | None" = None,
    ) -> None:
        """`ring` is the channel again, where it is one."""
        self._allocators = allocators
        self._ring = ring
        self.module_count = 0
        """The size of `sys.modules` when `after_imports` last had nothing left to do."""
        self.interrupts = interrupts
        self.courier = Courier(channel, to_tensor, to_array, lambda *call: callbacks.invoke(*call))
        callbacks = Callbacks(self.courier, interrupts, lambda letter: self._serve([letter], is_nested=True))
        self._targets = targets or Targets(os.getcwd())
        self._operations: dict[str, Callable[..., Any]] = {
            **OPERATIONS,
            **variable_operations(lambda: self._namespace),
            "@import": self._targets.module,
            "@stats": lambda: self._describe(stats()),
        }
        self._namespace: dict[str, Any] = {"__name__": "__main__"} if namespace is None else namespace
        self._events: EventLoop | None = None
        self._new_loop = new_loop

    def serve_forever(self) -> None:
        courier = self.courier
        calls, wait, dropped = courier.calls, courier.mailbox.wait, courier.references.dropped
        while not self.interrupts.is_stopping:
            if dropped:
                courier.send_releases()
            if calls:
                self._serve([calls.popleft()], is_nested=False)
                if self._events:
                    self._events.turn()
            elif self._events:
                courier.mailbox.wait_elsewhere(calls, self._events.sleep, self._events.wake)
                wait(calls, 0)
            elif self._ring and not courier.references.function_count and len(self.interrupts.status) == 3:
                serve_express(self, self._ring)
                courier.mailbox.drop_garbage()
                if self._events:
                    self._events.turn()
            else:
                wait(calls, None)

    def serve_hello(self) -> bool:
        """Runs none of the user's code. False until the first message has arrived, which waits if it is no HELLO."""
        calls = self.courier.calls
        self.courier.mailbox.wait(calls, 0)
        if not calls:
            return False
        if calls[0][0][0] == protocol.KIND_HELLO:
            self._serve([calls.popleft()], is_nested=False)
        return True

    def step(self, patience: float) -> bool:
        """One round of `serve_forever`, for a caller that does the long waits. Returns whether there was a call."""
        courier = self.courier
        if not courier.calls:
            courier.mailbox.wait(courier.calls, patience)
        if has_call := bool(courier.calls):
            self._serve([courier.calls.popleft()], is_nested=False)
        if self._events:
            self._events.turn()
        courier.send_releases()
        return has_call

    def cancel(self, call: int) -> None:
        """From any thread."""
        self.interrupts.cancelled.add(call)
        if self._events:
            self._events.cancel(call)

    def close(self) -> None:
        try:
            if self._events:
                self._events.close()
        finally:
            self.courier.calls.clear()
            self.courier.mailbox.drop_garbage()
            handles = list(self.courier.references.objects.values())
            self.courier.references.clear()
            drop_handles(handles)

    def _describe(self, figures: dict[str, Any]) -> dict[str, Any]:
        # The status is the bridge's own, not the user's.
        if isinstance(status := self.interrupts.status, memoryview):
            figures["live_tensors"] -= 1
            figures["live_bytes"] -= status.nbytes
        if self._allocators:
            figures["shared_allocator"] = self._allocators.status
        return {**figures, "handles": len(self.courier.references)}

    def _serve(self, parcel: list[Letter], *, is_nested: bool) -> None:
        """The letter, and later the result, travel in lists that are emptied.

        By the time the reply is packed nothing here may refer to either: that is when it is decided whether a result
        must be copied, and when the arguments are given back.
        """
        message = parcel[0][0]
        call = message[1]
        try:
            if message[0] != protocol.KIND_CALL:
                outcome: list[Any] = [self._greet(parcel.pop())]
            elif len(message) < 9:
                raise malformed("a call lacks some of its fields")
            elif is_nested and self.interrupts.on_this_thread() is not self.interrupts:
                outcome = [self._call(*parcel.pop())]
            else:
                if not is_nested:
                    self.interrupts.note_turn(call)
                outcome = [self.interrupts.run(call, self._call, parcel.pop(), _NO_KWARGS)]
            if is_nested and type(outcome[0]) is CoroutineType:
                outcome.append(self._event_loop().finish_now(call, outcome.pop()))
        except BaseException as error:
            if self.interrupts.is_stopping:
                raise
            self.settle(message, [], error)
        else:
            self.finish(message, outcome)

    def finish(self, message: Message, outcome: list[Any]) -> bool:
        """Answers a call that has returned. False when it returned a coroutine, which will answer it."""
        if type(outcome[0]) is not CoroutineType:
            self.settle(message, outcome, None)
            return True
        self._event_loop().start(message[1], outcome.pop(), lambda *result: self.settle(message, *result))
        return False

    def find(self, target: str) -> Any:
        return self._operations.get(target) or self._targets.find(target)

    def decode_args(self, message: Message, function: Any, tensors: Sequence[Any]) -> tuple[Any, ...]:
        objects = (self.courier.references.objects[message[2][0]],) if message[2] else ()
        args = self.courier.decoder(tensors, objects, message[7]).decode_each(message[5], hints_for(function))
        return tuple(self._in_namespace(args) if function is eval or function is exec else args)

    def _in_namespace(self, args: list[Any]) -> list[Any]:
        """Given no namespace, `eval` and `exec` would take their caller's, which is the worker's own."""
        return [args[0], self._namespace, *args[2:]] if args and (len(args) == 1 or args[1] is None) else args

    def after_imports(self, message: Message) -> None:
        """Finding a function and converting its arguments may import modules, which a cancel does not interrupt."""
        if not message[3]:
            self.module_count = len(sys.modules) if not self._allocators or self._allocators.catch_up() else 0
        if message[1] in self.interrupts.cancelled:
            raise Cancelled

    def _call(self, message: Message, tensors: Sequence[Any] | TensorspanError, objects: Sequence[Any]) -> Any:
        if isinstance(tensors, TensorspanError):
            raise tensors
        target, args, kwargs, library = message[4:8]
        if type(args) is not list or (kwargs is not None and (type(kwargs) is not list or len(kwargs) % 2)):
            raise malformed("a call's arguments are not lists")
        decoder = self.courier.decoder(tensors, objects, library) if args or kwargs or objects else None
        function: Any
        if type(target) is str:
            function = self.find(target)
        elif decoder:
            function = decoder.decode(target, "the target")
        else:
            raise malformed("a call's target is neither text nor a handle")
        named = _NO_KWARGS
        if decoder and (args or kwargs):
            hints = hints_for(function)
            args = decoder.decode_each(args, hints)
            if (function is eval or function is exec) and "globals" not in (kwargs or ())[::2]:
                args = self._in_namespace(args)
            if kwargs:
                if not all(type(key) is str for key in kwargs[::2]):
                    raise malformed("a keyword is not text")
                pairs = zip(kwargs[::2], kwargs[1::2], strict=True)
                named = {key: decoder.decode(arg, f"kwargs.{key}", hints.of(key)) for key, arg in pairs}
        if len(sys.modules) != self.module_count:
            self.after_imports(message)
        if objects and (iterator := iterator_for(function, args, objects)):
            return iterator.call(function, args, named)
        if len(message) > 9 or self.interrupts.may_cancel_any_call:
            return self.call_cancellable(message[1], function, args, named)
        return function(*args, **named)

    def call_cancellable(
        self, call: int, function: Any, args: Sequence[Any], named: dict[str, Any] = _NO_KWARGS
    ) -> Any:
        """A call that is interrupted cannot be relied on to put back the modes that it has set."""
        saved = SavedModes()
        try:
            result = function(*args, **named)
        except BaseException as error:
            if self.interrupts.interrupted == call or isinstance(error, Cancelled | KeyboardInterrupt):
                saved.restore(error.__traceback__)
            raise
        if self.interrupts.interrupted == call:
            saved.restore(None)
        return result

    def settle(self, message: Message, outcome: list[Any], error: BaseException | None) -> None:
        courier, call = self.courier, message[1]
        if courier.is_forked:
            # The user's code forked, and the child has returned from the call as well.
            _end_forked_child(error)
        if error is not None:
            if type(error) is not Exhausted:
                courier.send_error(call, error)
                return
            try:
                courier.send(protocol.KIND_DONE, call, None, [None])
            except TensorspanError as failure:
                courier.send_error(call, failure)
            return
        form = message[8] if message[0] == protocol.KIND_CALL else None
        try:
            if call in self.interrupts.cancelled:
                raise Cancelled
            if form is None and type(outcome[0]) in _AS_IS:
                courier.send(protocol.KIND_RESULT, call, None, outcome)
                return
            encoder = courier.encoder(keeps_parameters=form != "value")
            encoded = encoder.handle(outcome.pop()) if form == "handle" else encoder.encode(outcome.pop(), "result")
            if form == "value" and type(encoded) is list and encoded[0] == protocol.TAG_HANDLE:
                raise TensorspanError("ERR_VALUE", f"A Python {encoded[2]} has no JavaScript value.")
            courier.send(protocol.KIND_RESULT, call, encoder, [encoded])
        except (Exception, Cancelled) as failure:
            courier.send_error(call, failure)

    def _greet(self, letter: Letter) -> int:
        message, tensors, _ = letter
        if isinstance(tensors, TensorspanError):
            raise tensors
        match message:
            case [protocol.KIND_HELLO, _, _, protocol.VERSION, str(library), *rest]:
                self.courier.library = library
                if self._allocators and rest[1:2] == [False]:
                    self._allocators.turn_off()
                if tensors:
                    self.interrupts.share_status(tensors[0])
                return protocol.VERSION
            case [protocol.KIND_HELLO, _, _, version, *_] if version != protocol.VERSION:
                raise TensorspanError(
                    "ERR_PROTOCOL", f"The host speaks protocol {version!r}, but this worker speaks {protocol.VERSION}."
                )
        raise malformed(f"kind {message[0]!r:.20} with these fields is unknown")

    def _event_loop(self) -> "EventLoop":
        if self._events is None:
            # Importing asyncio takes as long as the rest of start-up.
            from .coroutines import EventLoop

            self._events = self._new_loop() if self._new_loop else EventLoop(self.interrupts)
        return self._events
