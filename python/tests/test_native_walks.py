"""The extension's walks must give what the Python ones do, which Pyodide runs and the extension falls back on."""

import gc
import random
import sys
from collections import OrderedDict
from dataclasses import dataclass
from enum import Enum

import msgspec
import pydantic
import pytest

from tensorspan import TensorspanError
from tensorspan import _protocol as protocol
from tensorspan._values import decode, registry, walk
from tensorspan._values.annotations import Annotation
from tensorspan._values.hints import Hint
from tensorspan._values.message_decoder import MessageDecoder
from tensorspan._values.message_encoder import MessageEncoder


@dataclass
class Pair:
    left: object
    right: object


@dataclass(frozen=True, slots=True)
class Slotted:
    only: object


class Model(pydantic.BaseModel, extra="allow"):
    given: object
    optional: object = None


class Color(Enum):
    RED = 1


INTEGERS = [
    sign * 2**bits + step for bits in (0, 5, 7, 8, 15, 16, 31, 32, 53, 63) for sign in (1, -1) for step in (-1, 0)
]
TEXTS = ["", "a", "é😀", "a\0b", "\ud800", "\ufeffa", "x" * 31, "x" * 32, "x" * 256, "x" * 5000]
LEAVES = [None, True, 0.5, 1.0, -0.0, 1e300, float("inf"), b"", b"a" * 256, Color.RED, print, *INTEGERS, *TEXTS]
ANNOTATIONS = [
    object,
    float,
    list[float],
    dict[str, float],
    list[dict[str, list[float]]],
    tuple[int, float],
    list[Pair],
]


def random_value(rng, depth=3):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice(LEAVES)

    def child():
        return random_value(rng, depth - 1)

    def with_state():
        pair = Pair(child(), child())
        pair.extra = 1
        return pair

    count = rng.choice([0, 1, 2, 9, 17] if depth < 3 else [2, 9])
    keys = rng.sample(["a", "b", "", "\ud800", 1, 0.5], rng.randint(0, 3))
    makers = [
        lambda: [child() for _ in range(count)],
        lambda: tuple(child() for _ in range(count)),
        lambda: {key: child() for key in keys},
        lambda: [{key: child() for key in keys} for _ in range(count)] + [child()] * (rng.random() < 0.2),
        lambda: rng.choices(TEXTS if rng.random() < 0.3 else [*TEXTS[:3], *TEXTS[6:]], k=count),
        lambda: [rng.choice([0.5, 2.0]) for _ in range(count)],
        lambda: Pair(child(), child()),
        lambda: Slotted(child()),
        lambda: Model(given=child(), **rng.choice([{}, {"optional": 1}, {"extra": 1}])),
        lambda: OrderedDict(a=child()),
        lambda: {rng.choice(INTEGERS)},
        with_state,
    ]
    return rng.choice(makers)()


def encoded(value):
    encoder = MessageEncoder(None, {})
    return msgspec.msgpack.decode(msgspec.msgpack.encode(encoder.encode(value, "value"))), encoder.objects


def general(wire, classes=None):
    """Spells out long lists, and names classes, since a table may list them in any order."""
    if type(wire) is not list or not wire or type(wire[0]) is not int:
        return wire
    if wire[0] == protocol.TAG_CLASSES:
        return general(wire[2], wire[1])
    if wire[0] in (protocol.TAG_RECORD, protocol.TAG_INSTANCE):
        wire = [wire[0], classes[wire[1]], *wire[2:]]
    return [general(each, classes) for each in decode._LONG_LISTS.get(wire[0], list)(wire)]


def as_returned(wire):
    """The host sends a handle back without its label."""
    if type(wire) is not list:
        return wire
    return wire[:2] if wire[:1] == [protocol.TAG_HANDLE] else [as_returned(each) for each in wire]


def decoded(wire, objects, annotation):
    try:
        hint = Hint.of([Annotation(annotation, {})])
        return repr(MessageDecoder((), objects, {}, "numpy", None).decode(as_returned(wire), "value", hint))
    except TensorspanError as error:
        return error.code, str(error)
    except AttributeError as error:
        # A damaged wire may name a member or a field that is not there.
        return str(error)


@pytest.fixture
def in_python(monkeypatch):
    def run(function, *args):
        with monkeypatch.context() as patch:
            patch.setattr(walk, "pack_plain", None)
            patch.setattr(decode, "decode_plain", None)
            return function(*args)

    return run


def test_random_values_are_written_and_read_alike(in_python):
    for seed in range(300):
        rng = random.Random(seed)
        value = random_value(rng)
        wire, objects = encoded(value)
        assert repr(general(wire)) == repr(general(in_python(encoded, value)[0])), seed
        arguments = (wire, objects, rng.choice(ANNOTATIONS))
        assert decoded(*arguments) == in_python(decoded, *arguments), seed


def test_damaged_wires_are_read_or_refused_alike(in_python):
    def lists_in(wire):
        return [wire, *(inner for each in wire if type(each) is list for inner in lists_in(each))]

    for seed in range(500):
        rng = random.Random(seed)
        wire, objects = encoded([random_value(rng, 2)])
        part = rng.choice([each for each in lists_in(wire) if each])
        at = rng.randrange(min(len(part), 4))
        part[at : at + 1] = rng.choice([[], [rng.randrange(27)], [None], ["a"], [[]], [[protocol.TAG_UNDEFINED]], [{}]])
        arguments = (wire, objects, object)
        assert decoded(*arguments) == in_python(decoded, *arguments), seed


@pytest.mark.parametrize(
    "make", [list, tuple, lambda items: dict(enumerate(items)), lambda items: [{"a": 1}] * 9 + items]
)
def test_a_cycle_is_found_through_any_container(make, in_python):
    for link, point_to in [
        ([], list.append),
        (OrderedDict(), lambda link, target: link.update(a=target)),
        (Pair(None, None), lambda link, target: setattr(link, "left", target)),
    ]:
        value = [make([link])]
        point_to(link, value[0])
        assert general(encoded(value)[0]) == general(in_python(encoded, value)[0])


@pytest.mark.parametrize(
    "make", [lambda it: [it, 1, 2], lambda it: {"a": it, "b": [1]}, lambda it: [{"a": it, "b": 1} for _ in range(9)]]
)
def test_a_container_that_is_emptied_during_the_walk_crashes_nothing(make):
    class Emptier:
        pass

    def empty(_):
        value.clear()
        gc.collect()
        return 0

    registry.register(Emptier, empty, Emptier)
    value = make(Emptier())
    assert encoded(value)[0] == [protocol.TAG_LIST if type(value) is list else protocol.TAG_DICT]


def test_the_walks_leak_no_reference():
    leaf = "a leaf" * 10
    value = [[{leaf: [leaf, {leaf}]}] * 9, [leaf] * 9, Pair(leaf, (leaf,)), Slotted(leaf)]
    wire, objects = encoded(value)
    bad = [protocol.TAG_LIST, [protocol.TAG_DICT, leaf, leaf], [protocol.TAG_ROWS, [leaf], leaf, [99]]]

    def counts():
        encoded(value)
        assert decoded(wire, objects, object) == repr(value)
        assert decoded(bad, (), object)[0] == "ERR_PROTOCOL"
        gc.collect()
        return [sys.getrefcount(each) for each in (leaf, value, value[0][0], value[2], Pair, wire[2][1][1][0])]

    assert counts() == counts()


@pytest.mark.parametrize("wrap", [lambda it: it, lambda it: OrderedDict(a=it)])
def test_records_that_share_a_long_list_stay_in_python_whichever_walk_meets_it(wrap):
    class Holder(msgspec.Struct):
        item: object

    shared = [None] * 50_000
    for make in (Holder, Slotted):
        records = [make({"v": shared}) for _ in range(100)]
        assert set(map(id, encoded([wrap(each) for each in records])[1])) >= set(map(id, records))


def test_walks_inside_one_another_share_the_limit():
    value = None
    for _ in range(3):
        value = [[None] * 1000, OrderedDict(a=value)]
    encoder = MessageEncoder(None, {})
    encoder._items_left, room = 10_000, []
    Probe = type("Probe", (), {})
    registry.register(Probe, lambda _: room.append(encoder._items_left), Probe)
    value[1]["a"][1]["a"][1]["a"] = Probe()
    encoder.encode(value, "value")
    assert 6000 < room[0] < 7000


def test_a_walk_that_starts_again_runs_no_to_value_twice():
    class Once:
        items = iter([1, 2])

    registry.register(Once, lambda once: list(once.items), Once)
    cycle = []
    cycle.append(cycle)
    assert general(encoded([Once(), cycle])[0])[1][3] == [protocol.TAG_LIST, 1, 2]
