"""Names a class so that any worker with the same modules finds it again, and nothing need be kept for a value."""

import sys
from collections.abc import Mapping
from importlib import import_module
from typing import Any


def _member(scope: Mapping[str, Any], qualified_name: str) -> type | None:
    found: Any = None
    for name in qualified_name.split("."):
        found = scope.get(name)
        if not isinstance(found, type):
            return None
        scope = vars(found)
    return found if isinstance(found, type) else None


def name_of(cls: type, variables: Mapping[str, Any]) -> str | None:
    """Gives None for a class that its name does not lead to. `variables` are the globals of `exec`."""
    module = sys.modules.get(cls.__module__) if isinstance(cls.__module__, str) else None
    if _member(getattr(module, "__dict__", {}), cls.__qualname__) is cls:
        return f"{cls.__module__}:{cls.__qualname__}"
    return f":{cls.__qualname__}" if _member(variables, cls.__qualname__) is cls else None


def find_class(name: str, variables: Mapping[str, Any]) -> type | None:
    """Gives None where this worker has no such class."""
    module_name, _, qualified_name = name.partition(":")
    if not qualified_name:
        return None
    if not module_name:
        return _member(variables, qualified_name)
    module = sys.modules.get(module_name)
    # Importing a package's `__main__` would run its program.
    if module is None and all(part.isidentifier() and part != "__main__" for part in module_name.split(".")):
        try:
            module = import_module(module_name)
        except (Exception, SystemExit):
            # The module may be absent, or unable to run in this worker.
            return None
    return _member(getattr(module, "__dict__", {}), qualified_name)
