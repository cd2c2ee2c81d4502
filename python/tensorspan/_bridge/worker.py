"""Sets up the process of a worker that a host has spawned."""

import faulthandler
import gc
import io
import os
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from threading import Thread

from .. import _native
from .. import _protocol as protocol
from .allocators import Allocators
from .cancel.interrupts import SIGNAL, Interrupts
from .channel import Channel
from .control import ControlStream, serve_control
from .ending import EndingReport
from .native_worker import NativeWorker

_LINK_FD = 3
_REPORT_FD = 4
_RING_FDS = (5, 6, 7)
_CONTROL_FD = 8


def _prepare_process() -> None:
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
        self, channel: Channel, interrupts: Interrupts, link: _native.Link, report_ready: Callable[[], None]
    ) -> None:
        ring = channel if isinstance(channel, _native.Ring) else None
        super().__init__(channel, interrupts, allocators=Allocators(), ring=ring)
        self.will_linger = False
        """Whether the process will outlive its interpreter, because the host still has device memory of it."""
        self._link = link
        self._report = report_ready

    def close(self) -> None:
        self.will_linger = self._link.linger()
        super().close()

    def _report_ready(self) -> None:
        self._report()


def run(report: Callable[..., None]) -> None:
    uses_ring = sys.argv[1:] == ["ring"]
    for fd in (_LINK_FD, *_RING_FDS, _CONTROL_FD) if uses_ring else (_LINK_FD,):
        os.set_inheritable(fd, False)
    if not uses_ring:
        # ZeroMQ is imported before the user's folder is on the path.
        from .zeromq import ZeromqChannel
    _prepare_process()
    ending = EndingReport(_REPORT_FD)
    interrupts = Interrupts(_native.is_host_gone)
    interrupts.install()
    link = _native.open_link(_LINK_FD, SIGNAL)

    channel: Channel
    if uses_ring:
        channel = _native.open_ring(link, *_RING_FDS)
        wait, addresses = ControlStream(socket.socket(fileno=_CONTROL_FD)).wait, {}
    else:
        channel = sockets = ZeromqChannel(link)
        wait, addresses = sockets.control.wait, sockets.addresses
    worker = SpawnedWorker(channel, interrupts, link, lambda: report(protocol=protocol.VERSION, **addresses))
    wait_and_report = ending.update_during(wait, lambda: interrupts.is_stopping)
    Thread(target=serve_control, args=(wait_and_report, worker), name="tensorspan-control", daemon=True).start()
    try:
        worker.run()
    finally:
        ending.finish_serving()
    if worker.will_linger:
        _return_cached_device_memory()
