"""Serves the commonest calls, those with positional arguments alone, from a loop in the extension.

The session's path takes some fifteen Python frames a call, which cost more than all the rest of a round trip. The loop
makes the same steps through the session's own helpers, and comes back here with whatever else there is to do.
"""

from typing import TYPE_CHECKING, Any, Protocol

import msgspec

from .._errors import TensorspanError
from .courier import Courier
from .protocol import Message

if TYPE_CHECKING:
    from .._native import Ring
    from .interrupts import Interrupts

_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder().decode


class Served(Protocol):
    """What is used here of a session. The extension calls more of it, by name."""

    courier: Courier
    interrupts: "Interrupts"

    def finish(self, message: Message, outcome: list[Any]) -> bool: ...

    def settle(self, message: Message, outcome: list[Any], error: BaseException | None) -> None: ...


def serve_express(session: Served, ring: "Ring") -> None:
    """Returns once the session has something to attend to. No other thread may be able to read the ring."""
    courier, interrupts = session.courier, session.interrupts
    lane = (session, interrupts, interrupts.cancelled, courier.references.objects, interrupts.status, _unpack, _pack)
    while True:
        try:
            rest = ring.serve(*lane)
        except TensorspanError as refusal:
            return courier.refuse(refusal)
        if rest is None:
            return None
        if interrupts.attempt:
            interrupts.end_attempt()
        message, outcome, error = rest
        try:
            if outcome is None:
                return courier.sort(message)
            if error is not None:
                if interrupts.is_stopping:
                    raise error
                return session.settle(message, outcome, error)
            if not session.finish(message, outcome):
                return None
        finally:
            # These would keep a call's arguments while the worker waits. An error's traceback leads back to this frame.
            del rest, message, outcome, error
