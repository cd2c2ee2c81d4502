"""Copies an object from one worker to another through Ray's object store. The pool calls `offer` and then `take`."""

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
from .._errors import TensorspanError


class Offer:
    """Keeps a pickled object in the store for as long as the pool has its handle."""

    def __init__(self, reference: Any) -> None:
        self.reference = reference


_tickets = count()
_offers: WeakValueDictionary[int, Offer] = WeakValueDictionary()
_actor: str
_list_files: Callable[[], list[str]]
_import_file: Callable[[str], object]


def prepare(actor: str, list_files: Callable[[], list[str]], import_file: Callable[[str], object]) -> None:
    global _actor, _list_files, _import_file
    _actor, _list_files, _import_file = actor, list_files, import_file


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
    _offers[ticket] = kept = Offer(ray.put((head, arrays, _list_files())))
    return kept, (_actor, ticket)


def offered(ticket: int) -> list[Any]:
    """In a list, a reference travels as such. Passed by Ray, unlike by Node, it is counted and so can be freed."""
    return [_offers[ticket].reference]


def take(actor: str, ticket: int) -> object:
    try:
        [reference] = ray.get(ray.get_actor(actor).offered.remote(ticket))
        head, arrays, files = ray.get(reference)
    except (ValueError, ray.exceptions.RayError) as error:
        problem = f"The worker that had one of the call's handles was lost before the object arrived. {error}"
        raise TensorspanError("ERR_DISPOSED", problem) from None
    # The store's memory is read-only.
    buffers = [array.copy() for array in arrays]
    for buffer in buffers:
        _native.count_copy(buffer.nbytes)
    with suppress(ModuleNotFoundError):
        return pickle.loads(head, buffers=buffers)
    # Its class may be in a file that only the other worker has imported.
    for file in files:
        _import_file(file)
    return pickle.loads(head, buffers=buffers)
