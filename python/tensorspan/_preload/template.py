"""The template process. protocol/README.md has its messages."""

import atexit
import gc
import json
import os
import signal
from contextlib import suppress
from importlib import import_module
from typing import Any, NamedTuple, NoReturn

from .. import _native
from .._bridge import fast_path, worker  # noqa: F401
from .._bridge.calls.targets import Targets
from .._bridge.cancel.interrupts import SIGNAL
from .._bridge.logs import capture
from .descriptors import open_descriptors
from .modules import PreloadedModules
from .threads import fork

_failures: list[BaseException] = []


def raise_failure() -> NoReturn:
    """A template whose imports have failed serves as a worker, so that this call can bring its host the exception."""
    raise _failures[0]


class _Inheritance(NamedTuple):
    """The descriptors that the host sends for a worker."""

    stdout: int
    stderr: int
    control: int
    life: int
    """The worker keeps this open, so that the host learns of its end even if the template has died."""


class _Host:
    def __init__(self, control: _native.ControlSocket, connection: _native.Connection) -> None:
        self.control = control
        self._connection = connection

    def send(self, **fields: object) -> None:
        self._connection.send([], json.dumps(fields).encode())

    def receive(self) -> Any:
        while (frame := self._connection.receive(0.05)) is None:
            if _native.is_host_gone():
                os._exit(0)
        return json.loads(frame[1])


class _TemplateSignals:
    """The handlers that the modules have set are for the workers. The template needs to hear of its children's ends."""

    def __init__(self) -> None:
        self._reader, self._writer = os.pipe()
        os.set_blocking(self._writer, False)
        self._handlers: dict[int, Any] = {signal.SIGCHLD: signal.signal(signal.SIGCHLD, lambda *_: None)}
        for number in signal.valid_signals() - {signal.SIGCHLD, signal.SIGINT}:
            if callable(signal.getsignal(number)):
                self._handlers[number] = signal.signal(number, signal.SIG_DFL)
        self._wakeup = signal.set_wakeup_fd(self._writer, warn_on_full_buffer=False)

    def fileno(self) -> int:
        return self._reader

    def clear(self) -> None:
        os.read(self._reader, 4096)

    def restore_in_worker(self) -> None:
        signal.set_wakeup_fd(self._wakeup)
        for number, handler in self._handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        os.close(self._reader)
        os.close(self._writer)


def _fork_into_own_session() -> int:
    """The host kills a worker by its group, so the parent returns only once the child leads one."""
    reader, writer = os.pipe()
    try:
        if (pid := fork()) == 0:
            os.setsid()
    except OSError:
        os.close(reader)
        raise
    finally:
        os.close(writer)
    if pid:
        os.read(reader, 1)
    os.close(reader)
    return pid


class _Forker:
    def __init__(self, host: _Host, modules: PreloadedModules) -> None:
        self._host = host
        self._modules = modules
        self._signals = _TemplateSignals()
        self._workers: set[int] = set()

    def run(self) -> int:
        """Returns only in a forked worker, with the descriptor of its control socket."""
        control: _native.ControlSocket | None = self._host.control
        # A template that ended before its workers would leave them for a process that may never wait for them.
        while control or self._workers:
            ready = _native.wait_for_input((self._signals, control), None)
            if self._signals in ready:
                self._signals.clear()
                self._reap()
            if control and control in ready:
                try:
                    descriptors = control.receive_descriptors()
                except EOFError:
                    control = None
                    continue
                if (own := self._fork(descriptors, self._host.receive()["env"])) is not None:
                    return own
        self._modules.free_in_template()
        # Such as multiprocessing's resource tracker.
        if _native.is_host_gone() and os.getpgrp() == os.getpid():
            os.killpg(0, signal.SIGKILL)
        os._exit(0)

    def _fork(self, descriptors: list[int], variables: dict[str, str]) -> int | None:
        try:
            if len(descriptors) != len(_Inheritance._fields):
                raise OSError("It has no descriptors to spare. Raise its `ulimit -n`")
            pid = _fork_into_own_session()
        except OSError as error:
            self._host.send(cannotFork=str(error))
        else:
            if pid == 0:
                return self._become_worker(_Inheritance(*descriptors), variables)
            self._workers.add(pid)
            self._host.send(forked=pid)
        for descriptor in descriptors:
            os.close(descriptor)
        return None

    def _become_worker(self, inheritance: _Inheritance, variables: dict[str, str]) -> int:
        for number, stream in enumerate((inheritance.stdout, inheritance.stderr), 1):
            os.dup2(stream, number)
            os.close(stream)
        _native.close_in_forks(inheritance.life)
        self._signals.restore_in_worker()
        self._modules.renew_in_worker(variables)
        return inheritance.control

    def _reap(self) -> None:
        for pid in list(self._workers):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                self._workers.remove(pid)
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(pid, signal.SIGKILL)
                self._host.send(exited=pid, status=os.waitstatus_to_exitcode(status))


def run(transport: str) -> None:
    """`transport` is the workers'. The template's own messages cross its ring."""
    control = _native.inherit_control_socket(SIGNAL, None)
    if transport != "ring":
        # ZeroMQ is imported before the user's folder is on the path.
        import_module("tensorspan._bridge.zeromq")
    worker.prepare_process()
    earlier = open_descriptors()
    connection = worker.shake_hands(control, None)
    channels = open_descriptors() - earlier
    host, targets = _Host(control, connection), Targets(os.getcwd())
    request = host.receive()
    if request["holdsLogs"]:
        capture.hold()
    try:
        modules = PreloadedModules(request["preload"], targets, lambda name: host.send(importing=name))
    except BaseException as error:
        _failures.append(error)
    if _failures:
        host.send(failed=True)
        worker.serve(control, connection, None, targets)
        # An ordinary exit would wait for the threads that were refused.
        atexit._run_exitfuncs()
        os._exit(0)
    for descriptor in channels:
        _native.close_in_forks(descriptor)
    forker = _Forker(host, modules)
    host.send(ready=True)
    control = _native.inherit_control_socket(SIGNAL, forker.run())
    try:
        sockets = worker.open_sockets(transport)
        worker.serve(control, worker.shake_hands(control, sockets), sockets, targets)
    finally:
        # Frozen objects that refer to each other would never be finalized, and their open files never flushed.
        gc.unfreeze()
