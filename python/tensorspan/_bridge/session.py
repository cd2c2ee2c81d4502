"""Takes one host's requests in order, and gives the event loop its turns between them."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from .calls.iterators import drop_handles
from .calls.runner import CallRunner
from .calls.sent_ahead import SentAhead
from .channel import Channel
from .handshake import Handshake
from .messages.incoming import Call
from .messages.references import References
from .messages.router import MessageRouter
from .messages.sender import MessageSender

if TYPE_CHECKING:
    from .cancel.interrupts import Interrupts
    from .fast_path import FastPath


class Session:
    """A worker that has a thread to itself calls `serve_until_stopped`. A server's jobs call `step` instead."""

    def __init__(
        self,
        router: MessageRouter,
        sender: MessageSender,
        references: References,
        handshake: Handshake,
        runner: CallRunner,
        interrupts: "Interrupts",
    ) -> None:
        self._router = router
        self._sender = sender
        self._references = references
        self._handshake = handshake
        self._runner = runner
        self._interrupts = interrupts
        self._sent_ahead = SentAhead(runner, interrupts)

    def serve_until_stopped(self, fast_path: "FastPath | None") -> None:
        router, runner, references = self._router, self._runner, self._references
        requests, ahead = router.requests, self._sent_ahead
        while not self._interrupts.is_stopping:
            if references.dropped:
                self._sender.send_releases()
            if ahead.calls and ahead.serve_next():
                pass
            elif requests:
                self._serve_next()
            elif ahead.calls or not (fast_path and fast_path.serve()):
                if runner.event_loop:
                    router.wait_elsewhere(requests, runner.event_loop.sleep, runner.event_loop.wake)
                    router.wait(requests, 0)
                    continue
                router.wait(requests, None)
            if runner.event_loop:
                runner.event_loop.turn()

    def serve_hello(self) -> bool:
        """Returns whether the first request has arrived, and answers it if it is HELLO. No user's code runs."""
        requests = self._router.requests
        self._router.wait(requests, 0)
        if not requests:
            return False
        if not isinstance(requests[0], Call):
            self._serve_next()
        return True

    def step(self, timeout: float) -> bool:
        """Serves one request if it comes within `timeout`, and returns whether it did."""
        requests = self._router.requests
        if not requests:
            self._router.wait(requests, timeout)
        if has_request := bool(requests):
            self._serve_next()
        if self._runner.event_loop:
            self._runner.event_loop.turn()
        self._sender.send_releases()
        return has_request

    def wait_for_request(self, sleep: Callable[[Channel | None], None], wake: Callable[[], object]) -> None:
        """Waits for `step` to have a request. `sleep` lasts until its channel has input or `wake` is called."""
        self._router.wait_elsewhere(self._router.requests, sleep, wake)

    def close(self) -> None:
        """Ends the coroutines that are left, and frees every handle."""
        try:
            if self._runner.event_loop:
                self._runner.event_loop.close()
        finally:
            self._router.requests.clear()
            self._sent_ahead.calls.clear()
            self._router.drop_released()
            drop_handles(self._references.take_all())

    def _serve_next(self) -> None:
        request = self._router.requests.popleft()
        if not isinstance(request, Call):
            self._handshake.answer(request)
        elif request.follows:
            self._sent_ahead.calls.append(request)
        else:
            self._runner.run_queued(request)
