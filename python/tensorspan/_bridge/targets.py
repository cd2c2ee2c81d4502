"""Finds the module or function that a call names."""

import os
import sys
from importlib import import_module, invalidate_caches
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from types import ModuleType
from typing import Any

from .._errors import TensorspanError


def _is_path(name: str) -> bool:
    return name.endswith(".py") or "/" in name


def _import_name(path: str) -> tuple[str, str]:
    """The folder to search and the dotted name by which Python itself would import the file."""
    folder, file = os.path.split(path)
    parts = [] if file == "__init__.py" else [file.removesuffix(".py")]
    while os.path.isfile(os.path.join(folder, "__init__.py")) and os.path.basename(folder).isidentifier():
        folder, package = os.path.split(folder)
        parts.insert(0, package)
    return folder, ".".join(parts)


def _names_file(name: str, path: str) -> bool:
    try:
        spec = find_spec(name)
    except (ImportError, ValueError):
        return False
    return spec is not None and spec.origin is not None and os.path.realpath(spec.origin) == path


def _import_file(path: str) -> ModuleType:
    if not os.path.isfile(path):
        raise FileNotFoundError(2, "No such Python file", path)
    root, name = _import_name(path)
    # As for a script, the file's siblings can be imported.
    if root not in sys.path:
        sys.path.insert(0, root)
    if os.path.dirname(path) not in sys.path:
        sys.path.append(os.path.dirname(path))
    invalidate_caches()
    # Under its own name, pickle and multiprocessing can find it again.
    if all(part.isidentifier() for part in name.split(".")) and _names_file(name, path):
        return import_module(name)

    unique = name.replace(".", "_")
    while unique in sys.modules or unique in sys.stdlib_module_names or not _is_free(unique, path):
        unique += "_"
    spec = spec_from_file_location(unique, path)
    if spec is None or spec.loader is None:
        raise ImportError(f"{path} is not a Python file")
    module = sys.modules[unique] = module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[unique]
        raise
    return module


def _is_free(name: str, path: str) -> bool:
    return find_spec(name) is None or _names_file(name, path)


class Targets:
    def __init__(self, folder: str) -> None:
        """Relative paths start at `folder`, wherever the user's code moves the process later."""
        self._folder = folder
        self._files: dict[str, ModuleType] = {}
        self._known: dict[str, tuple[ModuleType, list[str]]] = {}

    def module(self, name: str) -> ModuleType:
        if not _is_path(name):
            return import_module(name)
        path = os.path.realpath(os.path.join(self._folder, name))
        if path not in self._files:
            self._files[path] = _import_file(path)
        return self._files[path]

    def find(self, target: str) -> Any:
        known = self._known.get(target)
        if known is None:
            module, _, attributes = target.rpartition(":")
            if not module or not attributes:
                raise TensorspanError(
                    "ERR_INVALID_ARGUMENT",
                    f'Expected the target to be "package.module:name" or "./file.py:name", but got {target!r}.',
                )
            known = self._known[target] = (self.module(module), attributes.split("."))
        found: Any = known[0]
        for name in known[1]:
            found = getattr(found, name)
        return found
