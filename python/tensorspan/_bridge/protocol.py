"""The constants of protocol/README.md."""

from typing import Any

from .._errors import TensorspanError

Message = list[Any]


def malformed(what: str) -> TensorspanError:
    return TensorspanError("ERR_PROTOCOL", f"The worker received a malformed message: {what}.")
