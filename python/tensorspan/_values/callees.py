"""What the library of a function says about arguments that have no annotation."""

from collections.abc import Iterator
from typing import Any

_NEVER_DIFFERENTIATE = frozenset(("numpy", "scipy", "sklearn", "pandas", "matplotlib"))
_TEMPLATE = "Namespace.evaluate"


def _package(definition: object) -> str:
    return str(getattr(definition, "__module__", None)).partition(".")[0]


def _packages(callee: Any) -> Iterator[str]:
    """Yields the package of a function, and those of the classes of a callable object or of a method's object."""
    yield _package(callee)
    for owner in (callee, getattr(callee, "__self__", None)):
        yield from map(_package, type(owner).__mro__)


def refuses_gradients(callee: Any) -> bool:
    """Whether the function takes only the numbers of a tensor that requires a gradient."""
    function = getattr(callee, "__func__", callee)
    package = _package(function if getattr(function, "__module__", None) else type(function))
    return package in _NEVER_DIFFERENTIATE or (package == "torch" and _is_from_numpy(function))


def _is_from_numpy(callee: Any) -> bool:
    return type(callee) is type(len) and callee.__name__ == "from_numpy"


def takes_arrays_of(library: str, callee: Any) -> bool:
    """Whether an array that came from `library` goes back to it, whatever the worker's default is."""
    if _package(callee) == "tensorspan":
        return getattr(callee, "__qualname__", None) == _TEMPLATE
    return library in _packages(callee) and not _is_from_numpy(callee)


def needs_generator(callee: Any) -> bool:
    """A pipeline of transformers streams a generator, and takes any other iterator for a single input."""
    return "transformers" in _packages(callee)
