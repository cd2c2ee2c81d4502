"""Values that a checkpoint may hold besides its tensors, and how to tell that PyTorch gets them back."""

import argparse
import collections
import datetime as dt
import decimal
import enum
import fractions
import pathlib
import types
import uuid
import zoneinfo

import numpy as np
import torch


def weights_only_values():
    """These are what `torch.load` takes by default."""
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2))
    model[0].bias.requires_grad_(False)
    for parameter in model[0].parameters():
        torch.nn.init.constant_(parameter, 0.5)
    return {
        "model": model.state_dict(),
        "parameters": list(model.parameters()),
        "by_parameter": {model[0].weight: 1},
        "leaf": torch.ones(2, requires_grad=True),
        "milestones": collections.Counter([3, 8, 8]),
        "ordered": collections.OrderedDict([("2", 1.0), ("1", {1, 2})]),
        "others": [torch.Size([2, 3]), bytearray(b"a\xff"), 1j, torch.device("cuda", 1), torch.float16],
        "epoch": 1,
    }


def standard_values():
    zones = [None, dt.UTC, dt.timezone(dt.timedelta(hours=-3), "x"), zoneinfo.ZoneInfo("Europe/Oslo")]
    path = pathlib.Path("runs/a")
    return {
        "args": argparse.Namespace(lr=0.1, out=path, mean=np.ones(2), inner=types.SimpleNamespace(a=1.0)),
        "paths": {path: pathlib.PureWindowsPath("c:/a")},
        "times": [dt.datetime(2024, 10, 27, 2, 30, 0, 5, zone) for zone in zones],
        "clock": [dt.date(2024, 2, 29), dt.time(1, 2), dt.timedelta(-1, 2, 3)],
        "numbers": [decimal.Decimal("1.10"), fractions.Fraction(1, 3), uuid.UUID(int=2**100)],
        "containers": [collections.deque([1], 3), frozenset([1]), {frozenset([2]): 1}, range(3), slice(1, None), ...],
        "history": collections.defaultdict(list, loss=[np.float64(1), np.float32(0.1)]),
        "counts": collections.defaultdict(collections.deque, {np.int64(3): np.uint8(1)}),
        "scalars": [np.float16(2), np.int8(-3), np.uint64(2**64 - 1), np.complex64(1j), np.datetime64("2024-01")],
        "labels": {np.str_("é😀"): [np.str_(""), np.bytes_(b"a\xff")]},
        "types": [np.dtype("f4"), np.float32, int, type(None)],
        "arrays": argparse.Namespace(
            plain=[np.arange(6).reshape(2, 3).T, np.zeros((0, 2), "f2"), np.array(True)],
            others=[np.array(["a", "é"]), np.array([1, None]), np.zeros(1, [("a", "i4"), ("b", "U2")])],
        ),
        "epoch": 1,
    }


class Phase(enum.Enum):
    TRAIN = 1


class Point(collections.namedtuple("Point", "x y")):
    pass


class Image(torch.Tensor):
    pass


class Model(torch.nn.Module):
    class Options:
        rate = 0.5

    def __init__(self):
        super().__init__()
        self.first = self.again = torch.nn.Linear(2, 2)
        self.options, self.phases, self.at = Model.Options(), {Phase.TRAIN: Phase.TRAIN}, Point(1, 2)
        self.first.owners = [self]
        self.first.register_forward_hook(self.double)

    def double(self, _module, _inputs, output):
        return 2 * output

    def forward(self, x):
        return self.again(self.first(x)) * self.options.rate


def assert_identical(found, expected, path="value"):
    """Compares types and values, at every depth."""
    assert type(found) is type(expected), f"{path}: {type(found)}, not {type(expected)}"
    if isinstance(expected, torch.Tensor):
        assert (found.dtype, found.requires_grad) == (expected.dtype, expected.requires_grad), path
        assert torch.equal(found, expected), path
    elif isinstance(expected, np.ndarray):
        assert (found.dtype, found.shape, found.tolist()) == (expected.dtype, expected.shape, expected.tolist()), path
    elif isinstance(expected, dict):
        assert_identical(list(found), list(expected), f"keys of {path}")
        for (key, one), other in zip(expected.items(), found.values(), strict=True):
            assert_identical(other, one, f"{path}[{key!r}]")
        for name in ("_metadata", "default_factory"):
            assert_identical(getattr(found, name, None), getattr(expected, name, None), f"{path}.{name}")
    elif isinstance(expected, list | tuple):
        for index, pair in enumerate(zip(found, expected, strict=True)):
            assert_identical(*pair, f"{path}[{index}]")
    elif isinstance(expected, argparse.Namespace | types.SimpleNamespace):
        assert_identical(vars(found), vars(expected), path)
    else:
        assert (found, repr(found)) == (expected, repr(expected)), path


def write_samples(folder):
    """For the tests in TypeScript, as are the functions below."""
    from omegaconf import OmegaConf

    torch.save(weights_only_values(), f"{folder}/safe.pt")
    torch.save(standard_values(), f"{folder}/standard.pt")
    torch.save(torch.nn.BatchNorm1d(2).state_dict(), f"{folder}/flat.pt")
    torch.save({"model": Model()}, f"{folder}/module.pt")
    config = OmegaConf.create({f"g{i}": {f"o{j}": j for j in range(20)} | {"r": "${g0.o1}"} for i in range(30)})
    torch.save({"state_dict": {"w": torch.ones(2)}, "groups": dict(config), "config": config}, f"{folder}/omega.ckpt")


def check_copy(copy, original, weights_only, changes=None):
    expected = torch.load(original, weights_only=False)
    expected.update(changes or {})
    assert_identical(torch.load(copy, weights_only=weights_only), expected)


def check_model(copy, original):
    found, expected = (torch.load(path, weights_only=False)["model"] for path in (copy, original))
    assert_identical(found(torch.ones(2)).detach(), expected(torch.ones(2)).detach())
    assert_identical(dict(found.named_parameters()), dict(expected.named_parameters()))
    assert found.again is found.first
    assert found.first.owners[0] is found
    assert_identical([found.phases, found.at], [expected.phases, expected.at])


def check_config(path):
    state = torch.load(path, weights_only=False)
    assert state["groups"]["g7"] is state["config"].g7
    state["config"].g0.o1 = 9
    assert state["groups"]["g7"].r == 9


def echo(value):
    return value


def save_in_worker(value, path):
    import tensorspan

    tensorspan.save(path, value)


def values_with_a_text():
    """A worker returns each of these as a `Date`, a `PythonValue` or a plain value."""
    named, oslo = dt.timezone(dt.timedelta(hours=-3, seconds=1), "x"), zoneinfo.ZoneInfo("Europe/Oslo")
    times = [dt.datetime(2024, 10, 27, 2, 30, 0, 999_005, zone, fold=1) for zone in (None, dt.UTC, named, oslo)]
    return {
        "args": argparse.Namespace(lr=1.0, out=pathlib.Path("runs/a"), inner=types.SimpleNamespace(self=1)),
        "times": [*times, *(each.timetz() for each in times), dt.date(1, 2, 28), dt.datetime.max],
        "spans": [dt.timedelta(), dt.timedelta(-1, 2, 3), dt.timedelta.min, dt.timedelta.max],
        "others": [decimal.Decimal("-1.10E+7"), uuid.UUID(int=2**127), pathlib.PureWindowsPath("c:/a"), np.str_("a")],
    }


def check_values_with_a_text(found):
    assert_identical(torch.load(found, weights_only=False) if isinstance(found, str) else found, values_with_a_text())
