"""The global variables that a host reads, writes and lists: a notebook's, or those of `exec` and `eval`."""

import builtins
import sys
from keyword import iskeyword
from typing import Any
from unicodedata import normalize

from ..._errors import bad_argument
from .assignments import Assignments

_KINDS = (
    ("numpy", "numpy", "ndarray"),
    ("torch", "torch", "Tensor"),
    ("jax", "jax", "Array"),
    ("scipy", "scipy.sparse", "sparray"),
    ("scipy", "scipy.sparse", "spmatrix"),
    ("tensorspan", "tensorspan._native", "Tensor"),
    ("tensorspan", "tensorspan._pyodide.tensor", "Tensor"),
    ("tensorspan", "tensorspan._items", "QuantizedTensor"),
)


class Namespace:
    def __init__(self, variables: dict[str, Any], assignments: Assignments) -> None:
        self._assignments = assignments
        self._variables = variables

    def get(self, name: object) -> Any:
        try:
            return self._variables[_identifier(name)]
        except KeyError:
            raise NameError(f"name {name!r} is not defined") from None

    def set(self, name: object, value: Any) -> None:
        self._variables[_identifier(name)] = value

    def evaluate(self, *values: Any, parts: Any, arrivals: Any) -> Any:
        from .templates import run_template

        # `exec` adds this too. An extension that imports a module looks for it among its caller's globals.
        self._variables.setdefault("__builtins__", vars(builtins))
        return run_template(parts, arrivals, values, self._variables, self._assignments)

    def add_to_eval_args(self, args: list[Any], named: dict[str, Any]) -> list[Any]:
        """Given no globals, `eval` and `exec` would take those of their caller, which is the worker's own code."""
        if args and "globals" not in named and (len(args) == 1 or args[1] is None):
            return [args[0], self._variables, *args[2:]]
        return args

    def list_tensors(self) -> list[dict[str, Any]]:
        """Reads no elements. Names that start with "_" are left out, and with them IPython's history of outputs."""
        kinds = [(library, getattr(sys.modules.get(module), name, ())) for library, module, name in _KINDS]
        found = []
        for name, value in list(self._variables.items()):
            # The value's type is tested, since `isinstance` would run the `__class__` of a lazy proxy.
            library = next((library for library, kind in kinds if issubclass(type(value), kind)), None)
            if library and isinstance(name, str) and not name.startswith("_"):
                try:
                    found.append({"name": name, **_describe(value, library), "library": library})
                except (RuntimeError, AttributeError):
                    # A lazy module's parameter and a nested tensor have no shape, and a leaked tracer has no device.
                    continue
        return found


def _identifier(name: object) -> str:
    if not isinstance(name, str) or not name.isidentifier() or iskeyword(name):
        raise bad_argument("the name", "a Python identifier", name)
    # Python normalizes the names in source code in the same way.
    return normalize("NFKC", name)


def _describe(value: Any, library: str) -> dict[str, Any]:
    if library == "jax":
        first = min(value.sharding.device_set, key=lambda device: device.id)
        device = "cpu" if first.platform == "cpu" else str(first)
    else:
        device = str(getattr(value, "device", "cpu"))
    return {
        "shape": [int(length) for length in value.shape],
        "dtype": str(getattr(value.dtype, "name", value.dtype)).removeprefix("torch."),
        "device": device,
    }
