"""What the JavaScript of this thread offers."""

from typing import Any, Protocol


class Host(Protocol):
    """Each `Any` is a proxy of a JavaScript object."""

    status: Any
    """The protocol's status, in memory that Node's main thread reads."""

    def wait(self, seconds: float, for_frames: bool, /) -> None:
        """The wait ends early for a control message, even one that was taken since the last wait."""

    def has_frame(self) -> bool: ...
    def take_frame(self) -> Any:
        """Returns None, or an object with `body`, `descriptions` as JSON, and `buffers`."""

    def take_control(self) -> Any:
        """Returns None, or a byte array."""

    def remind(self, is_wanted: bool, /) -> None:
        """Keeps the signal coming although no control message waits."""

    def allocate(self, size: int, /) -> Any: ...
    def send(self, body: Any, descriptions: str, /, *buffers: Any) -> None: ...
