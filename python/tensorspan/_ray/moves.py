"""Copies an object from one worker to another through Ray's object store. The pool calls `offer` and then `take`."""

import io
import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import Any
from weakref import WeakValueDictionary

import numpy
import ray
from ray import cloudpickle

from .. import _native
from .._bridge.calls import siblings
from .._errors import TensorspanError


class Offer:
    """Keeps a pickled object in the store for as long as the pool has its handle."""

    def __init__(self, reference: Any) -> None:
        self.reference = reference


_tickets = count()
_offers: WeakValueDictionary[int, Offer] = WeakValueDictionary()
_actor: str
_folder: str
_list_files: Callable[[], list[str]]
_import_file: Callable[[str], object]


def prepare(actor: str, list_files: Callable[[], list[str]], import_file: Callable[[str], object]) -> None:
    global _actor, _folder, _list_files, _import_file
    _actor, _folder, _list_files, _import_file = actor, os.getcwd(), list_files, import_file


def offer(value: object) -> tuple[Offer, tuple[str, int]]:
    """What to keep until the object has been taken, and the arguments for `take`."""
    buffers: list[pickle.PickleBuffer] = []
    try:
        head = cloudpickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    except Exception as error:
        problem = f"A Python {type(value).__name__} cannot go to another worker, since it cannot be pickled: {error}"
        raise TensorspanError("ERR_VALUE", problem) from None
    arrays = [numpy.frombuffer(buffer.raw(), numpy.uint8) for buffer in buffers]
    for array in arrays:
        _native.count_copy(array.nbytes)
    ticket = next(_tickets)
    origins = {key: (os.path.relpath(folder, _folder), name) for key, (folder, name) in siblings.origins().items()}
    _offers[ticket] = kept = Offer(ray.put((head, arrays, _list_files(), origins)))
    return kept, (_actor, ticket)


def offered(ticket: int) -> list[Any]:
    """In a list, a reference travels as such. Passed by Ray, unlike by Node, it is counted and so can be freed."""
    return [_offers[ticket].reference]


def _import_files(files: list[str]) -> None:
    for file in files:
        _import_file(file)


class _Unpickler(pickle.Unpickler):
    """Where two folders have a module of one name, which of them got the name depends on the worker."""

    def __init__(self, head: bytes, buffers: list[Any], files: list[str], origins: dict[str, tuple[str, str]]) -> None:
        super().__init__(io.BytesIO(head), buffers=buffers)
        self._files = files
        self._origins = origins

    def find_class(self, module: str, name: str) -> Any:
        first, dot, rest = module.partition(".")
        if origin := self._origins.get(first):
            folder = os.path.realpath(os.path.join(_folder, origin[0]))
            if not siblings.is_searched(folder):
                _import_files(self._files)
            module = siblings.name_of(folder, origin[1]) + dot + rest
        return super().find_class(module, name)


def take(actor: str, ticket: int) -> object:
    try:
        [reference] = ray.get(ray.get_actor(actor).offered.remote(ticket))
        head, arrays, files, origins = ray.get(reference)
    except (ValueError, ray.exceptions.RayError) as error:
        problem = f"The worker that had one of the call's handles was lost before the object arrived. {error}"
        raise TensorspanError("ERR_DISPOSED", problem) from None
    # The store's memory is read-only.
    buffers = [array.copy() for array in arrays]
    for buffer in buffers:
        _native.count_copy(buffer.nbytes)
    with suppress(ModuleNotFoundError):
        return _Unpickler(head, buffers, files, origins).load()
    # A file that only the other worker has imported may have put its class's folder on the path.
    _import_files(files)
    return _Unpickler(head, buffers, files, origins).load()
