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
from .._arrays import for_message, to_array
from .allocators import Allocators
from .channel import Channel
from .control import ControlStream, serve_control
from .ending import EndingReport
from .interrupts import SIGNAL, Interrupts, Shutdown
from .session import Session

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
    """For a process that is going to outlive its interpreter."""
    gc.collect()
    if torch := sys.modules.get("torch"):
        with suppress(RuntimeError):
            torch.cuda.empty_cache()


def run(report: Callable[..., None]) -> None:
    uses_ring = sys.argv[1:] == ["ring"]
    for fd in (_LINK_FD, *_RING_FDS, _CONTROL_FD) if uses_ring else (_LINK_FD,):
        os.set_inheritable(fd, False)
    if not uses_ring:
        # Before the user's folder is on the path.
        from .zeromq import ZeromqChannel
    _prepare_process()
    ending = EndingReport(_REPORT_FD)
    interrupts = Interrupts(_native.is_host_gone)
    interrupts.install()
    link = _native.open_link(_LINK_FD, SIGNAL)

    channel: Channel
    ring = None
    if uses_ring:
        channel = ring = _native.open_ring(link, *_RING_FDS)
        wait, addresses = ControlStream(socket.socket(fileno=_CONTROL_FD)).wait, {}
    else:
        channel = sockets = ZeromqChannel(link)
        wait, addresses = sockets.control.wait, sockets.addresses
    session = Session(
        channel,
        interrupts,
        to_tensor=for_message,
        to_array=to_array,
        stats=_native.stats,
        allocators=Allocators(),
        ring=ring,
    )
    os.register_at_fork(after_in_child=lambda: setattr(session.courier, "is_forked", True))
    os.register_at_fork(after_in_child=interrupts.leave_host)
    attend = ending.update_during(wait, lambda: interrupts.is_stopping)
    Thread(target=serve_control, args=(attend, session), name="tensorspan-control", daemon=True).start()
    try:
        report(protocol=protocol.VERSION, **addresses)
        session.serve_forever()
        # Until this has run, the signal can still raise Shutdown.
        interrupts.finish()
    except Shutdown:
        pass
    except BaseException:
        ending.finish_serving()
        raise
    finally:
        interrupts.finish()
    will_linger = link.linger()
    try:
        session.close()
    finally:
        ending.finish_serving()
    if will_linger:
        _return_cached_device_memory()
