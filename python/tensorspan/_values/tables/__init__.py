"""The tables of pandas, Polars and pyarrow, to and from Arrow's IPC stream in a uint8 tensor.

A table's origin is JSON that JavaScript keeps with its schema. It has what the stream lacks for the table to come back
as it was. `class` is a key of `_CLASSES`, and `types` is an IPC stream with no rows, in base64, of the columns that
were sent as another type. A library may add keys of its own.
"""

import json
import shlex
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from ..libraries import is_subclass
from ..paths import BadValue, malformed
from ..tensor_bytes import bytes_of

_CLASSES = (
    "pandas.DataFrame",
    "pandas.Series",
    "polars.DataFrame",
    "polars.Series",
    "pyarrow.Table",
    "pyarrow.RecordBatch",
)
# A table that has no annotation and no origin becomes the first of these whose packages are installed.
_DEFAULTS = ("pandas.DataFrame", "polars.DataFrame", "pyarrow.Table")


def table_class(kind: type) -> str | None:
    """Gives the name of the class of table that `kind` is or extends, if there is one."""
    for name in _CLASSES:
        library, _, member = name.partition(".")
        if is_subclass(kind, library, member):
            return name
    return None


def _missing_for(name: str) -> list[str]:
    library = name.partition(".")[0]
    packages = (library, "pyarrow") if library == "pandas" else (library,)
    return [package for package in packages if not sys.modules.get(package) and find_spec(package) is None]


def _converter_for(name: str) -> Any:
    if missing := _missing_for(name):
        install = f"Run: {shlex.join([sys.executable, '-m', 'pip', 'install', *missing])}"
        advice = "Add that to the option packages." if sys.platform == "emscripten" else install
        raise BadValue(f"a {name} needs {' and '.join(missing)} to cross. {advice}", "ERR_MISSING_MODULE")
    return import_module(f"._{name.partition('.')[0]}", __name__)


def from_table(table: object, name: str) -> tuple[Any, str]:
    """Gives the tensor and the origin. `name` is the table's `table_class`."""
    origin: dict[str, Any] = {"class": name}
    return _converter_for(name).write(table, origin), json.dumps(origin)


def to_table(tensor: Any, origin_json: str | None, wanted: tuple[str, ...] = ()) -> Any:
    """`wanted` has the classes of table that an annotation names."""
    try:
        origin = {} if origin_json is None else dict(json.loads(origin_json))
    except (TypeError, ValueError):
        raise BadValue('the key "tensorspan.origin" of its metadata is damaged.') from None
    name = origin.get("class")
    if name not in (wanted or _CLASSES):
        name = wanted[0] if wanted else next((each for each in _DEFAULTS if not _missing_for(each)), _DEFAULTS[0])
    if tensor.dtype != "uint8" or len(tensor.shape) != 1 or tensor.device != "cpu":
        raise malformed("a table that is no bytes")
    converter = _converter_for(name)
    try:
        table = converter.read(bytes_of(tensor), origin, name)
    except BadValue:
        raise
    except Exception as error:
        raise BadValue(f"it cannot become a {name}: {error}") from None
    # A Series that has gained a column is a DataFrame, unless an annotation forbids that.
    if wanted and table_class(type(table)) not in wanted:
        raise BadValue(f"a {name} takes a table of one column, but this has {table.shape[1]}.")
    return table
