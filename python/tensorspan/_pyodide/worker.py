"""Sets up the interpreter, and serves calls until the host closes it."""

import atexit
import io
import json
import os
import sys
from typing import Any

from .._bridge.control import obey
from .._bridge.ending import flush_open_files
from .._bridge.interrupts import Shutdown
from .._bridge.session import Session
from .arrays import copied, to_array, to_tensor
from .channel import ThreadChannel
from .coroutines import ThreadlessLoop, replace_event_loop
from .extension import replace_extension
from .host import Host
from .interrupts import PolledInterrupts

_SHARED_MEMORY_FIGURES = (
    *("live_tensors", "live_bytes", "pooled_bytes", "live_device_bytes", "pooled_device_bytes"),
    *("segments", "segments_created"),
)


def _stats() -> dict[str, Any]:
    allocators = dict.fromkeys(("numpy", "torch"), "Pyodide has no shared memory")
    return {**dict.fromkeys(_SHARED_MEMORY_FIGURES, 0), **copied, "shared_allocator": allocators}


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
    replace_extension()
    interrupts = PolledInterrupts(host, lambda body: obey(body, session))
    replace_event_loop(interrupts, host.has_frame)
    session: Session = Session(
        ThreadChannel(host, interrupts.read_control),
        interrupts,
        to_tensor=to_tensor,
        to_array=to_array,
        stats=_stats,
        new_loop=lambda: ThreadlessLoop(interrupts),
    )
    interrupts.install()
    try:
        session.serve_forever()
        # Until this has run, the signal can still raise Shutdown.
        interrupts.finish()
    except Shutdown:
        pass
    finally:
        interrupts.finish()
    session.close()
    atexit._run_exitfuncs()
    flush_open_files()
