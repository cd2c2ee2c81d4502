import tensorspan

kept = {}


def echo(value):
    return value


def show(value):
    return value.tolist()


def keep(value):
    kept["value"] = value


def show_kept():
    return kept.pop("value").tolist()


def write_first(first, second):
    first[0] = 99
    return second.tolist()


def ends(value):
    return value.shape[0], int(value[0]), int(value[-1])


def save_state(path):
    import numpy as np

    plain = {"lr": 1.0, "moved": 2.0, "betas": (0.0, 1), "10": [3.0, 3], "2": -0.0, "by_id": {7: 1.0}}
    tensorspan.save(path, {"plain": plain, "w": np.arange(3, dtype="float32")}, metadata={"scale": 2.0})


def show_state(path):
    state = tensorspan.load(path)
    with tensorspan.open(path) as checkpoint:
        return repr(state["plain"]), state["w"].tolist(), repr(checkpoint.metadata["scale"])


def every_pattern(dtype):
    import torch

    dtype = getattr(torch, dtype)
    bits = torch.arange(256**dtype.itemsize).to(torch.uint8 if dtype.itemsize == 1 else torch.int16)
    return bits.view(dtype)


def has_every_pattern(value, path, dtype):
    import torch

    expected = every_pattern(dtype)
    return [
        each.dtype == expected.dtype and torch.equal(each.view(torch.uint8), expected.view(torch.uint8))
        for each in (value, tensorspan.load(path, arrays="torch")["x"])
    ]


def densify(value):
    dense = value.toarray() if hasattr(value, "toarray") else value.to_dense()
    return type(value).__module__.split(".")[0], dense.tolist()


def describe_raw(value):
    return value.layout, value.dtype, value.shape, value.attributes, value.part_types, value.parts["codes"].tolist()


def torch_save(path, is_zip):
    import argparse

    import numpy as np
    import torch

    base = torch.arange(6.0).reshape(2, 3)
    state = {
        "model": {"w": base, "tied": base.detach(), "transposed": base.T, "row": base[1]},
        "optimizer": {0: {"step": np.int64(3)}},
        "rng": np.arange(3, dtype="uint32"),
        "config": argparse.Namespace(bias=torch.ones(1)),
        "sparse": base.to_sparse(),
    }
    torch.save(state, path, _use_new_zipfile_serialization=is_zip)
