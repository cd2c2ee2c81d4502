"""Sets up the interpreter, and serves calls until the host closes it."""

import atexit
import io
import json
import os
import sys

from .._bridge.ending import flush_open_files
from .._bridge.lifecycle import Worker
from . import arrays
from .channel import ThreadChannel
from .coroutines import ThreadlessLoop, replace_event_loop
from .host import Host
from .interrupts import PolledInterrupts

_SHARED_MEMORY_FIGURES = (
    *("live_tensors", "live_bytes", "pooled_bytes", "live_device_bytes", "pooled_device_bytes"),
    *("segments", "segments_created"),
)


class PyodideWorker(Worker):
    to_tensor = staticmethod(arrays.to_tensor)
    to_array = staticmethod(arrays.to_array)
    shares_memory = False

    def __init__(self, host: Host) -> None:
        interrupts = PolledInterrupts(host, self.obey)
        replace_event_loop(interrupts, host.has_frame)
        channel = ThreadChannel(host, interrupts.read_control)
        super().__init__(channel, interrupts, allocators="Pyodide has no shared memory")
        self.log_channel = channel
        interrupts.install()

    def _memory_figures(self) -> dict[str, int]:
        return {**dict.fromkeys(_SHARED_MEMORY_FIGURES, 0), **arrays.copied}

    def _new_event_loop(self) -> ThreadlessLoop:
        return ThreadlessLoop(self.interrupts)


def _prepare_interpreter(cwd: str, env: dict[str, str]) -> None:
    sys.stdout, sys.stderr = (
        io.TextIOWrapper(io.FileIO(fd, "w", closefd=False), "utf-8", "backslashreplace", write_through=True)
        for fd in (1, 2)
    )
    os.environ.update(env)
    os.chdir(cwd)
    sys.argv[:] = [""]
    sys.executable = ""
    sys.path[:] = [cwd, *filter(None, sys.path), *filter(None, env.get("PYTHONPATH", "").split(os.pathsep))]


def run(host: Host, settings: str) -> None:
    _prepare_interpreter(**json.loads(settings))
    PyodideWorker(host).run()
    atexit._run_exitfuncs()
    flush_open_files()
