"""Errors that name where in a nested value they arose."""

from .._errors import TensorspanError
from .._protocol import MAX_DEPTH


class BadValue(Exception):
    """Collects a path as it unwinds, so that values which are fine pay nothing for one."""

    def __init__(self, reason: str | None, code: str = "ERR_VALUE") -> None:
        """`reason` is None for nesting that is too deep, which is how a cycle shows."""
        self.reason = reason
        self.code = code
        self._steps: list[tuple[int, str]] = []

    def inside(self, container: object, step: str) -> "BadValue":
        self._steps.append((id(container), step))
        return self

    def copy(self) -> "BadValue":
        copy = BadValue(self.reason, self.code)
        copy._steps = list(self._steps)
        return copy

    @property
    def depth(self) -> int:
        return len(self._steps)

    def error(self, action: str, root: str) -> TensorspanError:
        path = root
        seen: dict[int, str] = {}
        for container, step in reversed(self._steps):
            if container in seen:
                return TensorspanError(self.code, f"Cannot {action} {path}: it is {seen[container]}, a cycle.")
            seen[container] = path
            path += step
        if self.reason is None:
            return TensorspanError(self.code, f"Cannot {action} {root}: it is nested over {MAX_DEPTH} levels deep.")
        # A total is no fault of the value at which it ran out.
        if self.code == "ERR_TOO_LARGE" and len(self._steps) > 1:
            path = root
        return TensorspanError(self.code, f"Cannot {action} {path}: {self.reason}")


def key_step(key: object) -> str:
    return f"[{key!r:.60}]"


def malformed(what: str) -> BadValue:
    return BadValue(f"it is malformed ({what}).", "ERR_PROTOCOL")
