import errno
import os
from collections.abc import Callable
from inspect import iscoroutinefunction
from typing import TypeAlias

from .._errors import bad_argument, from_core

Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Progress: TypeAlias = Callable[[int, int], object] | None


def without_credentials(name: str) -> str:
    """What messages show of a path or a URL, whose user, password and query may be secret."""
    scheme, separator, rest = name.partition("://")
    if not separator:
        return name
    host, slash, path = rest.partition("?")[0].partition("#")[0].partition("/")
    return scheme + separator + host.rpartition("@")[2] + slash + path


def to_path(name: str, path: Path) -> bytes:
    try:
        encoded = os.fsencode(path)
    except TypeError:
        # An object, such as a library's URL, may show credentials.
        raise bad_argument(name, "a path", type(path)) from None
    except UnicodeError:
        raise bad_argument(name, "a path", path) from None
    if b"\0" in encoded:
        raise bad_argument(name, "a path with no NUL in it", path)
    if isinstance(path, str) and "://" in path and not os.path.exists(path.partition("//")[0]):
        advice = "A string is always a path. For a URL, pass a file object, such as one that fsspec opens."
        raise from_core("ERR_FILE", f"There is no path {without_credentials(path)}. {advice}", errno.ENOENT)
    return encoded


def check_blocking(name: str, file: object, method: object) -> None:
    """A coroutine that is never awaited reads and writes nothing."""
    if iscoroutinefunction(method):
        raise bad_argument(name, "a file whose methods are not async", type(file))


def to_progress(progress: Progress) -> Progress:
    if progress is not None and not callable(progress):
        raise bad_argument("progress", "a function", progress)
    return progress
