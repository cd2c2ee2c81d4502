"""Makes the record of a living object, from what it tells `pickle`."""

import copyreg
import pickle
import sys
from types import BuiltinFunctionType, FunctionType
from typing import Any

from .._values.paths import BadValue
from .._values.python_object import PythonObject

_STANDARD = {
    "argparse": ("Namespace",),
    "builtins": ("complex", "ellipsis", "range", "slice"),
    "collections": ("Counter", "OrderedDict", "defaultdict", "deque"),
    "datetime": ("date", "datetime", "time", "timedelta", "timezone"),
    "decimal": ("Decimal",),
    "fractions": ("Fraction",),
    "pathlib": ("PosixPath", "PurePosixPath", "PureWindowsPath", "WindowsPath"),
    "torch": ("device", "dtype", "layout", "qscheme", "Size", "Tensor"),
    "types": ("SimpleNamespace",),
    "uuid": ("UUID",),
    "zoneinfo": ("ZoneInfo",),
}
"""These are saved without asking. The core then judges each record, as it does those from a file."""


def _is_standard_class(kind: type) -> bool:
    module = str(kind.__module__).removesuffix("._local")
    return kind.__qualname__ in _STANDARD.get(module, ()) or module in ("numpy", "numpy.dtypes")


def is_standard(value: Any) -> bool:
    """Whether `value` is a standard object, a standard class, or the method that makes a zone."""
    if isinstance(value, type):
        return value.__module__ == "builtins" or _is_standard_class(value)
    if isinstance(value, BuiltinFunctionType):
        return getattr(value.__self__, "__module__", None) == "zoneinfo"
    return _is_standard_class(type(value))


def _global(value: Any, name: str) -> tuple[PythonObject, str | None]:
    module = pickle.whichmodule(value, name)  # type: ignore[attr-defined]
    found = sys.modules.get(module)
    for step in name.split("."):
        found = getattr(found, step, None)
    if found is not value:
        raise BadValue(f"Python could not import it again as {module}.{name}.")
    return PythonObject(f"{module}.{name}"), module if "." in name else None


def _reduce(value: Any) -> Any:
    if isinstance(value, type | FunctionType):
        return (type, (None,)) if value is type(None) else value.__qualname__
    try:
        registered = copyreg.dispatch_table.get(type(value))
        # The earlier protocols drop a time's fold, which tells apart the two hours at the end of summer time.
        protocol = 4 if type(value).__module__ == "datetime" else 2
        return registered(value) if registered else value.__reduce_ex__(protocol)
    except (TypeError, pickle.PicklingError) as error:
        raise BadValue(f"it cannot be pickled: {error}") from None


def record_of(value: Any) -> tuple[PythonObject, str | None]:
    """Gives the record, whose fields hold living values, and its module if its name is that of a nested class."""
    reduced = _reduce(value)
    if isinstance(reduced, str):
        return _global(value, reduced)
    parts: list[Any] = [*reduced, None, None, None, None]
    function, args, state, items, entries, set_state = parts[:6]
    if set_state is not None:
        raise BadValue("a function of its own sets its state, which a record has no place for.")
    kwargs, name = None, getattr(function, "__name__", None)
    if name == "__newobj_ex__":
        function, args, kwargs = args
    elif name == "__newobj__":
        function, *args = args
    if isinstance(function_name := _reduce(function), str):
        record, module = _global(function, function_name)
    else:
        record, module, args = PythonObject("operator.call"), None, (function, *args)
    record.args, record.kwargs, record.state = tuple(args), kwargs or None, state
    record.items = list(items or ()) or None
    record.entries = dict(entries or ()) or None
    record.uses_new = name in ("__newobj__", "__newobj_ex__")
    return record, module
