"""Evaluates an annotation that is text, also where its module imports a name for type checkers alone."""

import os
import sys
from functools import lru_cache
from importlib import import_module
from typing import Any

_CONVERTED_TO = ("pandas", "polars", "pyarrow", "PIL")
"""An argument may have to become an object of one of these packages, though nothing has imported it."""


@lru_cache(maxsize=256)
def _imports_for_checkers(file: str) -> dict[str, tuple[str, str | None]]:
    """For each name that is imported under `if TYPE_CHECKING`, its module and any attribute of that."""
    import ast
    import tokenize

    with tokenize.open(file) as source:
        text = source.read()
    found: dict[str, tuple[str, str | None]] = {}
    for block in ast.parse(text).body if "TYPE_CHECKING" in text else ():
        if not isinstance(block, ast.If) or not ast.unparse(block.test).endswith("TYPE_CHECKING"):
            continue
        for node in block.body:
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                if isinstance(node, ast.ImportFrom):
                    found[alias.asname or alias.name] = ("." * node.level + (node.module or ""), alias.name)
                else:
                    module = alias.name if alias.asname else alias.name.partition(".")[0]
                    found[alias.asname or module] = (module, None)
    return found


class _Names(dict[str, Any]):
    """Finds the names that a module's globals lack."""

    def __init__(self, scope: dict[str, Any], names: dict[str, Any]) -> None:
        super().__init__(names)
        self._scope = scope

    def __missing__(self, name: str) -> Any:
        if name in self._scope:
            raise KeyError(name)
        from importlib.util import resolve_name

        file = self._scope["__file__"]
        module, attribute = _imports_for_checkers(file)[name]
        module = resolve_name(module, self._scope.get("__package__"))
        if module not in sys.modules:
            # Another package may be absent or slow to import, and nothing in this process has made one of its objects.
            beside = os.path.join(os.path.dirname(file), module.rpartition(".")[2] + ".py")
            is_users = os.path.isfile(beside) and "site-packages" not in file
            if not is_users and module.partition(".")[0] not in (*sys.stdlib_module_names, *_CONVERTED_TO):
                raise KeyError(name)
        # `import PIL.Image` binds the name of the package, which does not import its modules.
        if module == "PIL":
            import_module("PIL.Image")
        found = import_module(module)
        return getattr(found, attribute) if attribute else found


def evaluate(annotation: str, scope: dict[str, Any], names: dict[str, Any]) -> Any:
    """This runs the user's own source, as does `typing.get_type_hints`. `names` come before those of `scope`."""
    try:
        return eval(annotation, scope, names)
    except NameError:
        return eval(annotation, scope, _Names(scope, names))
