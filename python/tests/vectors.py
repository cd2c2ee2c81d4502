import json
from collections import namedtuple
from pathlib import Path

import pytest

from tensorspan import PythonObject

VECTORS = json.loads((Path(__file__).parents[2] / "protocol/vectors.json").read_text())


def each(section, field=None):
    """Runs a test for every vector of `section`, or for those whose `field` names the worker."""
    chosen = [vector for vector in VECTORS[section] if field is None or "worker" in vector[field]]
    return pytest.mark.parametrize("vector", chosen, ids=lambda vector: vector["name"])


def _object(content):
    name, uses_new, args, kwargs, state, items, entries = map(build, content)
    return PythonObject(name, uses_new=uses_new, args=args, kwargs=kwargs, state=state, items=items, entries=entries)


_BUILDERS = {
    "object": _object,
    "int": int,
    "float": float,
    "bytes": bytes.fromhex,
    "utf16": lambda units: bytes.fromhex(units).decode("utf-16-le", "surrogatepass"),
    "list": lambda items: list(map(build, items)),
    "tuple": lambda items: tuple(map(build, items)),
    "set": lambda items: set(map(build, items)),
    "dict": lambda pairs: {build(key): build(item) for key, item in pairs},
    "named": lambda pairs: namedtuple("Named", [name for name, _ in pairs])(*(build(item) for _, item in pairs)),
}


def build(notation):
    if not isinstance(notation, dict):
        return notation
    [(kind, content)] = notation.items()
    return _BUILDERS[kind](content)
