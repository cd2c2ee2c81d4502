"""Sets up the process of a worker that a host has spawned."""

import faulthandler
import gc
import io
import os
import sys
from contextlib import suppress
from functools import partial
from threading import Thread
from typing import TYPE_CHECKING

from .. import _native
from .. import _protocol as protocol
from .allocators import Allocators
from .calls.targets import Targets
from .cancel.interrupts import SIGNAL, Interrupts
from .channel import Channel
from .control import ControlReader, send_report, serve_control
from .ending import EndingReport
from .native_worker import NativeWorker
from .sigterm import outlast_service_stop

if TYPE_CHECKING:
    from .zeromq import ZeromqSockets


def prepare_process() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    faulthandler.enable(all_threads=False)
    # The user's code sees what it would under `python -c`.
    sys.argv[:] = [""]
    sys.path.insert(1, os.getcwd())


def _return_cached_device_memory() -> None:
    """A process that is going to outlive its interpreter should keep no more device memory than it has lent."""
    gc.collect()
    if torch := sys.modules.get("torch"):
        with suppress(RuntimeError):
            torch.cuda.empty_cache()


class SpawnedWorker(NativeWorker):
    def __init__(
        self, connection: _native.Connection, channel: Channel, interrupts: Interrupts, targets: Targets | None
    ) -> None:
        ring = connection if channel is connection else None
        super().__init__(channel, interrupts, allocators=Allocators(), targets=targets, ring=ring)
        self.will_linger = False
        """Whether the process will outlive its interpreter, because the host still has device memory of it."""
        self._connection = connection
        # Unlike ZeroMQ's sockets, the ring can still be read after a crash, and while Node exits.
        self.log_channel = connection

    def close(self) -> None:
        self.will_linger = self._connection.linger()
        super().close()


def open_sockets(transport: str) -> "ZeromqSockets | None":
    if transport == "ring":
        return None
    from .zeromq import ZeromqSockets

    return ZeromqSockets()


def shake_hands(control: _native.ControlSocket, sockets: "ZeromqSockets | None") -> _native.Connection:
    send_report(control, protocol=protocol.VERSION, pid=os.getpid(), **(sockets.addresses if sockets else {}))
    while not _native.wait_for_input((control,), None):
        pass
    try:
        connection = control.accept_channels()
    except EOFError:
        sys.exit()
    outlast_service_stop(connection.status())
    return connection


def run(transport: str) -> None:
    control = _native.inherit_control_socket(SIGNAL, None)
    # ZeroMQ is imported before the user's folder is on the path.
    sockets = open_sockets(transport)
    prepare_process()
    serve(control, shake_hands(control, sockets), sockets)


def serve(
    control: _native.ControlSocket,
    connection: _native.Connection,
    sockets: "ZeromqSockets | None",
    targets: Targets | None = None,
) -> None:
    """Returns when only the interpreter's exit is left."""
    ending = EndingReport(partial(send_report, control))
    interrupts = Interrupts(_native.is_host_gone, connection.status())
    interrupts.install()
    worker = SpawnedWorker(connection, sockets.channel(connection) if sockets else connection, interrupts, targets)
    wait_and_report = ending.update_during(ControlReader(control).wait, lambda: interrupts.is_stopping)
    Thread(target=serve_control, args=(wait_and_report, worker), name="tensorspan-control", daemon=True).start()
    try:
        worker.run()
    finally:
        ending.finish_serving()
    if worker.will_linger:
        _return_cached_device_memory()
