"""The life of a worker, which is the same for every kind: it is put together, serves, is stopped, and closes.

| Kind | Class |
| --- | --- |
| Spawned by its host | `SpawnedWorker` in _bridge/worker.py |
| One client of a server | `ServedWorker` in _serve/worker.py |
| One client of a remote server | `RemoteWorker` in _remote/client.py |
| A Ray actor | `ActorWorker` in _ray/actor.py |
| Pyodide | `PyodideWorker` in _pyodide/worker.py |
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from .. import _protocol as protocol
from .._errors import Cancelled
from .._values.packing import DecodeError, unpack
from .calls.answers import Answers
from .calls.assignments import Assignments
from .calls.blocks import Blocks
from .calls.callbacks import Callbacks
from .calls.import_upkeep import ImportUpkeep
from .calls.invoker import Invoker
from .calls.iterators import drop_handles
from .calls.namespace import Namespace
from .calls.runner import CallRunner
from .calls.targets import Targets
from .cancel.shutdown import Shutdown
from .channel import Channel
from .forks import ForkDetector
from .handshake import Handshake
from .messages.codec import ValueCodec
from .messages.references import References
from .messages.router import MessageRouter
from .messages.sender import MessageSender
from .session import Session
from .stats import describe_worker

if TYPE_CHECKING:
    from .._native import Connection
    from .allocators import Allocators
    from .calls.coroutines import EventLoop
    from .cancel.interrupts import Interrupts
    from .fast_path import FastPath
    from .logs.sender import LogSender


class Worker(ABC):
    """Serves one host. A kind of worker is a subclass, which gives its channel and overrides what differs."""

    to_tensor: Callable[[Any], Any]
    """Turns an array into what the kind's channel sends."""
    to_array: Callable[[Any, str], Any]
    """Turns a tensor from the kind's channel into an array of the named library."""
    shares_memory = True
    """Whether a shared tensor arrives as the host's own memory."""
    log_channel: Channel | None = None
    """Where LOGs go. A server has none, since its process's logging is the program's and not one client's."""

    def __init__(
        self,
        channel: Channel,
        interrupts: "Interrupts",
        *,
        allocators: "Allocators | str",
        targets: Targets | None = None,
        variables: dict[str, Any] | None = None,
        ring: "Connection | None" = None,
    ) -> None:
        """Puts the worker together.

        `allocators` is text for a kind that leaves the libraries' allocators alone, and then gives the reason.
        `variables` are the globals of `eval` and `exec`. A kind that may block on its connection's ring also
        passes it as `ring`, and so gets the fast path.
        """
        self.interrupts = interrupts
        redirected = None if isinstance(allocators, str) else allocators
        forks = ForkDetector(interrupts.detach_status)
        references = References(
            lambda function, args, kwargs: callbacks.invoke(function, args, kwargs), interrupts.outcomes.streams
        )
        variables = {"__name__": "__main__"} if variables is None else variables
        codec = ValueCodec(self.to_tensor, self.to_array, references.invoke, variables)
        sender = MessageSender(channel, references, codec)
        router = MessageRouter(channel, references, sender, drop_handles)
        assignments = Assignments(shares_memory=self.shares_memory)
        targets, upkeep = targets or Targets(os.getcwd()), ImportUpkeep(redirected)
        invoker = Invoker(
            codec,
            interrupts,
            targets,
            Namespace(variables, assignments),
            assignments,
            upkeep,
            lambda: describe_worker(self._memory_figures(), allocators, len(references)),
            lambda manager, block: blocks.run(manager, block),
        )
        answers = Answers(sender, codec, interrupts, forks)
        runner = CallRunner(invoker, answers, interrupts, self._new_event_loop)
        callbacks: Callbacks = Callbacks(router, sender, codec, interrupts, forks, runner.run_nested)
        blocks: Blocks = Blocks(callbacks, runner, router, sender, answers, interrupts)
        handshake = Handshake(sender, codec, redirected, lambda: self._forward_logs(codec))
        self.session = Session(router, sender, references, handshake, runner, interrupts)
        self._runner = runner
        self._logs: LogSender | None = None
        self._fast_path: FastPath | None = None
        if ring:
            # The fast path needs msgspec, which Pyodide lacks.
            from . import fast_path

            self._fast_path = fast_path.FastPath(
                ring, router, references, codec, targets, upkeep, invoker, runner, interrupts
            )
            callbacks.plain = self._fast_path.callbacks

    def run(self) -> None:
        """Serves on this thread until the worker is stopped, and then closes it."""
        try:
            while not self.interrupts.is_stopping:
                # A cancel that gets here was meant for a call that has just ended.
                with suppress(Cancelled):
                    self.session.serve_until_stopped(self._fast_path)
            # Until this has run, the signal can still raise Shutdown.
            self.interrupts.finish()
        except Shutdown:
            pass
        finally:
            self.interrupts.finish()
        self.close()

    def obey(self, body: bytes) -> None:
        """Acts on a control message, and ignores one that it does not know. One thread at a time may call this."""
        try:
            message = unpack(body)
        except (DecodeError, ValueError, RecursionError):
            return
        match message:
            case [protocol.CONTROL_CANCEL, int() | float() as call, *_] if 0 < call < 2**53:
                self.cancel(int(call))
                self.interrupts.cancels_read += 1
            case [protocol.CONTROL_FORGET, int() | float() as call, *_]:
                self.interrupts.cancelled.discard(call)
            case [protocol.CONTROL_LOG_CREDIT, int() | float() as taken, *_] if self._logs:
                self._logs.credited_bytes = taken
            case [protocol.CONTROL_LEAVE, int() | float() as reference, *_] if 0 < reference < 2**53:
                self.interrupts.outcomes.streams.leave(int(reference))
            case [protocol.CONTROL_SHUTDOWN, *_]:
                self.stop()

    def cancel(self, call: int) -> None:
        """Marks a call as cancelled, whether it is running or queued. Any thread may call this."""
        self._runner.cancel(call)

    def stop(self) -> None:
        """Has the worker serve no more calls. Returns at once, and any thread may call this."""
        self.interrupts.cancel_unfinished()
        self.interrupts.is_stopping = True

    def close(self) -> None:
        """Frees what the host's calls have left. This runs the user's code, so it belongs on the calls' thread."""
        self.session.close()

    @abstractmethod
    def _memory_figures(self) -> dict[str, int]: ...

    def _forward_logs(self, codec: ValueCodec) -> None:
        if self.log_channel is not None:
            # Importing logging would slow the start of every worker.
            from .logs import capture, sender

            self._logs = sender.LogSender(self.log_channel, codec)
            capture.forward_to(self._logs.send)

    def _new_event_loop(self) -> "EventLoop":
        # Importing asyncio takes as long as the rest of start-up, so it waits until a call needs it.
        from .calls.coroutines import EventLoop

        return EventLoop(self.interrupts)
