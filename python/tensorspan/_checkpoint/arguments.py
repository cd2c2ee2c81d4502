import os
from collections.abc import Callable
from typing import TypeAlias

from .._errors import bad_argument

Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Progress: TypeAlias = Callable[[int, int], object] | None


def to_path(name: str, path: Path) -> bytes:
    try:
        encoded = os.fsencode(path)
    except (TypeError, UnicodeError):
        raise bad_argument(name, "a path", path) from None
    if b"\0" in encoded:
        raise bad_argument(name, "a path with no NUL in it", path)
    return encoded


def to_progress(progress: Progress) -> Progress:
    if progress is not None and not callable(progress):
        raise bad_argument("progress", "a function", progress)
    return progress
