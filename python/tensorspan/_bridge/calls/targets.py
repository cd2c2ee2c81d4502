"""Finds the module or function that a call names."""

import os
import sys
from functools import reduce
from importlib import import_module
from types import ModuleType
from typing import Any

from ..._errors import TensorspanError
from .siblings import add_folders, alias_of, name_of
from .stale_bytecode import discard_stale_bytecode


def _is_path(name: str) -> bool:
    return name.endswith(".py") or "/" in name


def _import_name(path: str) -> tuple[str, list[str]]:
    """The folder to search and the parts of the name by which Python itself would import the file."""
    folder, file = os.path.split(path)
    parts = [] if file == "__init__.py" else [file.removesuffix(".py")]
    while os.path.isfile(os.path.join(folder, "__init__.py")) and os.path.basename(folder).isidentifier():
        folder, package = os.path.split(folder)
        parts.insert(0, package)
    return folder, parts


def _import_file(path: str) -> ModuleType:
    if not os.path.isfile(path):
        raise FileNotFoundError(2, "No such Python file", path)
    if not path.endswith(".py"):
        raise ImportError(f"{path} is not a Python file")
    (root, parts), (folder, file) = _import_name(path), os.path.split(path)
    add_folders(root, folder)
    for each in {root, folder}:
        discard_stale_bytecode(each)
    stem = file.removesuffix(".py")
    # A package takes a name from a file beside it.
    if not parts or not stem.isidentifier() or os.path.isfile(os.path.join(folder, stem, "__init__.py")):
        return import_module(alias_of(folder, file))
    return import_module(".".join([name_of(root, parts[0]), *parts[1:]]))


class Targets:
    def __init__(self, folder: str) -> None:
        """Relative paths start at `folder`, wherever the user's code moves the process later."""
        self._folder = folder
        self._files: dict[str, ModuleType] = {}
        self.known: dict[str, list[Any]] = {}
        """For each target that has been found, its module and then the names that lead from there to the target."""

    def module(self, name: str) -> ModuleType:
        if not _is_path(name):
            return import_module(name)
        path = os.path.realpath(os.path.join(self._folder, name))
        if path not in self._files:
            self._files[path] = _import_file(path)
        return self._files[path]

    def find(self, target: str) -> Any:
        known = self.known.get(target)
        if known is None:
            module, _, attributes = target.rpartition(":")
            if not module or not attributes:
                raise TensorspanError(
                    "ERR_INVALID_ARGUMENT",
                    f'Expected the target to be "package.module:name" or "./file.py:name", but got {target!r}.',
                )
            # Python caches the lookup of an attribute only for an interned name.
            known = self.known[target] = [self.module(module), *map(sys.intern, attributes.split("."))]
        return reduce(getattr, known)
