"""A client on this machine, which has dialled the server's name."""

import sys

from .. import _native
from .. import _protocol as protocol
from .._bridge.calls.targets import Targets
from .._bridge.control import send_report
from .channel import ClientChannel, ServedChannel
from .client_thread import ClientThread
from .executor import Executor
from .worker import ServedWorker


class LocalClientThread(ClientThread):
    def __init__(self, control: _native.ControlSocket, executor: Executor, targets: Targets) -> None:
        super().__init__(control, executor)
        self._socket = control
        self._targets = targets

    def _open_channel(self) -> ServedChannel | None:
        send_report(self._socket, protocol=protocol.VERSION, python=sys.executable)
        while not self._deadline and (wake_signal := self._wake_signal):
            if self._socket in self._poll(None):
                connection = self._socket.accept_channels()
                self._interrupts.status = connection.status()
                return ClientChannel(connection, wake_signal)
        return None

    def _new_worker(self, channel: ServedChannel) -> ServedWorker:
        return ServedWorker(channel, self._interrupts, self._targets, variables=vars(sys.modules["__main__"]))

    def _hang_up(self, last_report: dict[str, object]) -> None:
        if last_report:
            send_report(self._socket, **last_report)
        self._socket.close()
