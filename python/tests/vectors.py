import json
from collections import namedtuple
from dataclasses import make_dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from pkgutil import resolve_name
from uuid import UUID

import msgspec
import pytest

from tensorspan import PythonObject

VECTORS = json.loads((Path(__file__).parents[2] / "protocol/vectors.json").read_text())
VARIABLES = {"Point": namedtuple("Point", "x y"), "Box": make_dataclass("Box", ["size"])}
"""The globals of `exec` that the vectors assume."""
for each_class in VARIABLES.values():
    each_class.__module__ = "__main__"


def each(section, field=None):
    """Runs a test for every vector of `section`, or for those whose `field` names the worker."""
    chosen = [vector for vector in VECTORS[section] if field is None or "worker" in vector[field]]
    return pytest.mark.parametrize("vector", chosen, ids=lambda vector: vector["name"])


def _object(content):
    name, uses_new, args, kwargs, state, items, entries = map(build, content)
    return PythonObject(name, uses_new=uses_new, args=args, kwargs=kwargs, state=state, items=items, entries=entries)


def _instance(content):
    name, contents = content
    return VARIABLES[name[1:]](*build(contents)) if name.startswith(":") else resolve_name(name)(build(contents))


_TEXTS = {
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "datetime": datetime.fromisoformat,
    "timedelta": lambda text: msgspec.convert(text, timedelta),
    "Decimal": Decimal,
    "UUID": UUID,
    "Path": Path,
}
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
    "instance": _instance,
    "record": lambda content: VARIABLES[content[0][1:]](**{name: build(item) for name, item in content[1]}),
    "date": datetime.fromisoformat,
    "text": lambda content: _TEXTS[content[0]](content[1]),
    "slice": lambda bounds: slice(*map(build, bounds)),
    "ellipsis": lambda _: ...,
    "undefined": lambda _: None,
}


def build(notation):
    if not isinstance(notation, dict):
        return notation
    [(kind, content)] = notation.items()
    return _BUILDERS[kind](content)
