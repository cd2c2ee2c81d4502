"""Answers a call that has returned or raised."""

from typing import TYPE_CHECKING

from ... import _protocol as protocol
from ..._errors import Cancelled, TensorspanError
from ..._values.encode import AS_IS
from ..forks import ForkDetector, exit_forked_child
from ..messages.codec import ValueCodec
from ..messages.failures import ErrorFields
from ..messages.incoming import Unanswered
from ..messages.sender import MessageSender
from .operations import Exhausted

if TYPE_CHECKING:
    from ..cancel.interrupts import Interrupts


class Answers:
    def __init__(self, sender: MessageSender, codec: ValueCodec, interrupts: "Interrupts", forks: ForkDetector) -> None:
        self._sender = sender
        self._codec = codec
        self._interrupts = interrupts
        self._forks = forks

    def send_result(self, call: Unanswered) -> None:
        """Takes the result out of `call`. A result that cannot be sent, or is no longer wanted, becomes an error."""
        if self._forks.is_in_child:
            # The user's code forked, and the child has returned from the call as well.
            exit_forked_child(None)
        form = call.form
        try:
            if call.id in self._interrupts.cancelled:
                raise Cancelled
            # Only a class with no metaclass of its own is sure to have a hash.
            if form is None and type(kind := type(call.result)) is type and kind in AS_IS:
                self._sender.send(protocol.KIND_RESULT, call.id, None, call.result)
                return
            encoder = self._codec.encoder(form)
            encoded = encoder.handle(call.result) if form == "handle" else encoder.encode(call.result, "result")
            call.result = None
            if encoder.iterators:
                sent = (each for each in encoder.objects if id(each) in encoder.iterators)
                self._interrupts.outcomes.note_iterators(call.id, sent)
            self._sender.send(protocol.KIND_RESULT, call.id, encoder, encoded)
        except (Exception, Cancelled) as failure:
            call.result = None
            self._send_error(call.id, failure)

    def send_exception(self, call: Unanswered, error: BaseException) -> None:
        if self._forks.is_in_child:
            exit_forked_child(error)
        if type(error) is not Exhausted:
            self._send_error(call.id, error)
            return
        try:
            self._sender.send(protocol.KIND_DONE, call.id, None, None)
        except TensorspanError as failure:
            self._sender.send_error(call.id, failure)

    def _send_error(self, call: int, error: BaseException) -> None:
        if type(error) is Cancelled and call in self._interrupts.cancelled:
            # The host drops this answer, and a traceback would take far longer than most calls that it has shed.
            self._sender.send(protocol.KIND_ERROR, call, None, *ErrorFields("ERR_PYTHON", "", "Cancelled", ""))
        else:
            self._sender.send_error(call, error)
