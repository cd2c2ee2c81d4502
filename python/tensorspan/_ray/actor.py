"""The Ray actor that is one worker of a pool."""

import atexit
import os
import sys
import threading
import traceback
from threading import Lock, Thread
from types import ModuleType
from typing import Any

import ray

from .. import _native
from .._arrays import from_dlpack
from .._bridge.calls.targets import Targets
from .._bridge.ending import Stage, describe_unfinished, flush_open_files, threads_to_wait_for
from .._bridge.native_worker import NativeWorker
from .._errors import TensorspanError
from .._serve.interrupts import ClientInterrupts
from . import moves
from .batches import InOrder
from .channel import ActorChannel

THREADS = 4
"""An actor needs threads for an exchange, a listen and the brief calls. Ray starts them all at once."""


class _ShippedTargets(Targets):
    def __init__(self, origins: list[str]) -> None:
        """`origins` are the paths, on Node's machine, of the folder that Ray has shipped and made the current one."""
        super().__init__(os.getcwd())
        self._origins = origins

    def module(self, name: str) -> ModuleType:
        for origin in self._origins:
            if name.startswith(origin.rstrip("/") + "/"):
                return super().module("./" + os.path.relpath(name, origin))
        return super().module(name)

    def files(self) -> list[str]:
        return [os.path.relpath(path, self._folder) for path in self._files]


def _host_tensor(array: Any) -> _native.Tensor:
    tensor = from_dlpack(array)
    if tensor._is_on_device:
        advice = 'Copy it to the CPU, or leave it in the cluster with result: "handle".'
        raise TensorspanError("ERR_DEVICE", f"it is on {tensor.device} of a Ray node. {advice}")
    return tensor


class ActorWorker(NativeWorker):
    to_tensor = staticmethod(_host_tensor)
    shares_memory = False
    interrupts: ClientInterrupts

    def __init__(self, channel: ActorChannel, targets: Targets) -> None:
        super().__init__(channel, ClientInterrupts(), allocators="a Ray worker's results are copied", targets=targets)
        self._channel = self.log_channel = channel

    def run(self) -> None:
        with self.interrupts.running_calls_here():
            super().run()

    def stop(self) -> None:
        super().stop()
        self.interrupts.disconnect()
        self._channel.wake()


def _for_ray(batch: list[Any] | None) -> Any:
    return batch[0] if batch and len(batch) == 1 else batch


class Worker:
    """The class that Ray makes an actor of. Its `ActorWorker` has a thread of its own, since Ray keeps the main one."""

    def __init__(self, origins: list[str]) -> None:
        self._channel = ActorChannel()
        targets = _ShippedTargets(origins)
        self._worker = ActorWorker(self._channel, targets)
        self._interrupts = self._worker.interrupts
        self._controls = InOrder(self._worker.obey)
        self._controlling = Lock()
        moves.prepare(ray.get_runtime_context().get_actor_name() or "", targets.files, targets.module)
        self._stage = Stage.CALL
        # The threads that a call starts would inherit being daemons, and nothing would wait for them.
        self._runner = Thread(target=self._serve, name="tensorspan-calls", daemon=False)
        self._runner.start()

    def describe(self) -> dict[str, Any]:
        return {"pid": os.getpid(), "python": sys.executable, "node": ray.get_runtime_context().get_node_id()}

    def exchange(self, head: bytes, *arrays: Any) -> Any:
        return _for_ray(self._channel.exchange(head, arrays))

    def listen(self) -> Any:
        batch = self._channel.listen()
        if batch is None:
            ray.actor.exit_actor()
        return _for_ray(batch)

    def control(self, number: int, body: bytes) -> None:
        with self._controlling:
            self._controls.add(number, body)
        self._interrupts.try_to_interrupt()

    def running(self) -> tuple[float, str]:
        """The call that has the session's thread, or 0, and what is left to finish if the worker is ending.

        A cancel that came too early to land is repeated.
        """
        self._interrupts.try_to_interrupt()
        unfinished = describe_unfinished(self._stage, self._runner) if self._interrupts.is_stopping else ""
        return self._interrupts.status.running, unfinished

    def offered(self, ticket: int) -> Any:
        return moves.offered(ticket)

    def _finish(self) -> None:
        """Does what an interpreter does at its exit, since Ray kills an actor's process."""
        self._stage = Stage.THREADS
        # These hooks tell the idle threads of concurrent.futures to end.
        for notify in reversed(getattr(threading, "_threading_atexits", [])):
            notify()
        while threads := [thread for thread in threads_to_wait_for(self._runner) if thread.is_alive()]:
            threads[0].join()
        self._stage = Stage.EXIT_HANDLERS
        # The actor has yet to answer through Ray.
        atexit.unregister(ray.shutdown)
        atexit._run_exitfuncs()
        self._stage = Stage.INTERPRETER
        flush_open_files()

    def _serve(self) -> None:
        try:
            self._worker.run()
            self._finish()
        except BaseException:
            if not self._interrupts.is_stopping:
                traceback.print_exc()
        finally:
            self._channel.close()
