"""The worker that serves one client of a server, in the jobs of the server's executor."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from .._bridge.allocators import Allocators
from .._bridge.calls.targets import Targets
from .._bridge.channel import Channel
from .._bridge.native_worker import NativeWorker
from .interrupts import ClientInterrupts

if TYPE_CHECKING:
    from .coroutines import SteppedLoop


class ServedWorker(NativeWorker):
    interrupts: ClientInterrupts

    def __init__(
        self,
        channel: Channel,
        interrupts: ClientInterrupts,
        targets: Targets,
        *,
        allocators: Allocators | str = "a process that serves keeps its own allocators",
        variables: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(channel, interrupts, allocators=allocators, targets=targets, variables=variables)
        self.event_loop: SteppedLoop | None = None
        """The loop is made when a call first returns a coroutine."""

    @contextmanager
    def in_job(self) -> Iterator[None]:
        """Lets the block run the client's code on the executor's thread."""
        # An exception that gets here was meant for a call that has just ended: a cancel, or a kernel's interrupt.
        with suppress(BaseException), self.interrupts.running_calls_here(), _no_running_loop():
            yield

    def stop(self) -> None:
        self.interrupts.disconnect()

    def close(self) -> None:
        with self.in_job():
            super().close()
        self.interrupts.detach_status()

    def _new_event_loop(self) -> "SteppedLoop":
        from .coroutines import SteppedLoop

        self.event_loop = SteppedLoop(self.interrupts)
        return self.event_loop


@contextmanager
def _no_running_loop() -> Iterator[None]:
    """A kernel runs jobs inside its event loop, where neither a client's loop nor `asyncio.run` could start."""
    events = sys.modules.get("asyncio.events")
    outer = events._get_running_loop() if hasattr(events, "_set_running_loop") and events else None
    if not events or outer is None:
        yield
        return
    events._set_running_loop(None)
    try:
        yield
    finally:
        events._set_running_loop(outer)
