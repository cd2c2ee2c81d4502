"""Runs every client's calls on the main thread, where a signal can end a sleep."""

import faulthandler
import io
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from threading import Thread

from .. import _native
from .._bridge.allocators import Allocators
from .._bridge.calls.targets import Targets
from .._serve.executor import JobQueue
from . import wire
from .client import Client
from .keys import Keys
from .listener import Listener

_STOPS = (signal.SIGINT, signal.SIGTERM)


def _keep_room_for_chunks() -> None:
    """glibc keeps free twice the largest block that it has unmapped. With less, arriving chunks take fresh pages."""
    bytes(wire.WINDOW)


def run(endpoint: str, keys: Keys, limit: int, announce: Callable[[str], None]) -> None:
    """Returns after SIGINT or SIGTERM. A second one ends the process at once."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(line_buffering=True, errors="backslashreplace")
    with suppress(OSError, RuntimeError):
        faulthandler.enable(all_threads=False)
    sys.argv[:] = [""]
    _keep_room_for_chunks()
    jobs = JobQueue()
    new_client = partial(Client, executor=jobs, targets=Targets(os.getcwd()), allocators=Allocators())
    listener = Listener(endpoint, keys, limit, new_client)

    def restore_signals() -> None:
        for number in _STOPS:
            signal.signal(number, signal.SIG_DFL)

    def stop(*_: object) -> None:
        restore_signals()
        listener.close()

    def listen() -> None:
        try:
            listener.run()
        finally:
            jobs.close()

    for number in _STOPS:
        signal.signal(number, stop)
    os.register_at_fork(after_in_child=restore_signals)
    # A forked child, such as a data loader's, must not hold the port and the connections open. It cannot use ZeroMQ.
    host, _, port = listener.address.removeprefix("tcp://").rpartition(":")
    os.register_at_fork(after_in_child=partial(_native.disown_tcp_sockets, host.strip("[]"), int(port)))
    Thread(target=listen, name="tensorspan-listener", daemon=True).start()
    announce(listener.address)
    jobs.run()
