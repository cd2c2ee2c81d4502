"""The constants of protocol/README.md."""

from typing import Any, Final

from .._errors import TensorspanError

VERSION: Final = 2

# Messages.
HELLO: Final = 0
CALL: Final = 1
RESULT: Final = 2
ERROR: Final = 3
DONE: Final = 4
RELEASE: Final = 5
CALLBACK: Final = 6
MEMORY: Final = 7

# Control messages.
CANCEL: Final = 0
FORGET: Final = 1
SHUTDOWN: Final = 2

Message = list[Any]


def malformed(what: str) -> TensorspanError:
    return TensorspanError("ERR_PROTOCOL", f"The worker received a malformed message: {what}.")
