"""The functions of `safetensors.torch`, with the same parameters and the same files.

>>> from tensorspan.torch import load_file, save_file
"""

import os
from collections.abc import Mapping
from typing import Any, TypeAlias

import torch

from ._checkpoint import open, serialize
from ._checkpoint.write import save_one_file
from ._errors import TensorspanError

__all__ = ["load", "load_file", "load_model", "save", "save_file", "save_model"]

_Filename: TypeAlias = str | os.PathLike[str]
_Device: TypeAlias = str | int | torch.device


def load_file(filename: _Filename, device: _Device = "cpu", *, backend: str = "mmap") -> dict[str, torch.Tensor]:
    """The tensors of a checkpoint by name. An integer for `device` is a GPU's number.

    The tensors are read, so they do not depend on the file afterwards. Only a file that does not fit in memory is
    mapped, unless `backend` is "pread".
    """
    if backend not in ("mmap", "pread"):
        raise ValueError(f'Expected backend to be "mmap" or "pread", but got {backend!r:.60}.')
    path = os.fsdecode(filename)
    target = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
    try:
        return _read(path, target, mmap=False)
    except TensorspanError as error:
        if error.code != "ERR_OUT_OF_MEMORY" or backend != "mmap" or target.type == "cuda":
            raise
    return _read(path, target, mmap=True)


def load(data: bytes) -> dict[str, torch.Tensor]:
    """The tensors of a checkpoint's bytes by name."""
    return _read(data if isinstance(data, bytes) else memoryview(data), torch.device("cpu"), mmap=False)


def save_file(tensors: Mapping[str, torch.Tensor], filename: _Filename, metadata: dict[str, str] | None = None) -> None:
    """Replaces one file with safetensors, whatever its extension. Each name gets data of its own, tied or not."""
    save_one_file(filename, _untied(_checked(tensors, metadata)), format="safetensors", metadata=metadata, sync=False)


def save(tensors: Mapping[str, torch.Tensor], metadata: dict[str, str] | None = None) -> bytes:
    """The bytes that `save_file` would write."""
    return serialize(_untied(_checked(tensors, metadata)), format="safetensors", metadata=metadata)


def save_model(
    model: torch.nn.Module, filename: _Filename, metadata: dict[str, str] | None = None, force_contiguous: bool = True
) -> None:
    """Saves a module's state, with tied tensors stored once. Strided tensors need no `force_contiguous`."""
    state = _checked(model.state_dict(), metadata)
    # safetensors keeps the name that sorts first, and `save` keeps the one that comes first.
    kept = {_view_of(state[name]): name for name in sorted(state, reverse=True)}
    names = sorted(state, key=lambda name: kept[_view_of(state[name])] != name)
    save_one_file(filename, {name: state[name] for name in names}, format="safetensors", metadata=metadata, sync=False)


def load_model(
    model: torch.nn.Module, filename: _Filename, strict: bool = True, device: _Device = "cpu", *, backend: str = "mmap"
) -> tuple[set[str], list[str]]:
    """Loads a file into a module, and gives the missing and the unexpected names.

    A name is not missing if its tensor shares the memory of one that the file has.
    """
    tensors = load_file(filename, device, backend=backend)
    missing, unexpected = model.load_state_dict(tensors, strict=False)
    state = model.state_dict()
    filled = [state[name] for name in tensors if name in state]
    missing = {name for name in missing if not any(_covers(each, state.get(name)) for each in filled)}
    if strict and (missing or unexpected):
        lines = [f"Error(s) in loading state_dict for {type(model).__name__}:"]
        for kind, names in (("Missing", missing), ("Unexpected", unexpected)):
            if names:
                lines.append(f"    {kind} key(s) in state_dict: " + ", ".join(f'"{name}"' for name in sorted(names)))
        raise RuntimeError("\n".join(lines))
    return missing, unexpected


def _read(source: Any, device: torch.device, *, mmap: bool) -> dict[str, torch.Tensor]:
    with open(source, "torch", mmap=mmap) as checkpoint:
        names = checkpoint.names
        if checkpoint.format == "safetensors":
            # safetensors goes by position, and does not give the tied names that `save_model` notes in the metadata.
            stored = [each for each in map(checkpoint.info, names) if each.alias_of is None]
            names = [each.name for each in sorted(stored, key=lambda each: (each.file, each.offset, each.stored_size))]
        tensors = checkpoint.get_many(names, verify=True, device=device if device.type == "cuda" else None)
    if device.type == "cpu":
        return tensors
    return {name: each.to(device) if isinstance(each, torch.Tensor) else each for name, each in tensors.items()}


def _checked(tensors: object, metadata: object) -> dict[str, torch.Tensor]:
    """Refuses, with safetensors' classes of error, what `tensorspan.save` would store by its own rules."""
    if not isinstance(tensors, Mapping):
        raise ValueError(f"Expected a dict of tensors by name, but got a {type(tensors).__name__}.")
    checked = dict(tensors)
    for name, tensor in checked.items():
        if not isinstance(name, str):
            raise TypeError(f"Expected each name to be a str, but got {name!r:.60}.")
        if not isinstance(tensor, torch.Tensor):
            raise ValueError(f"Expected {name!r:.200} to be a torch.Tensor, but got a {type(tensor).__name__}.")
        if tensor.layout != torch.strided:
            raise ValueError(f"safetensors cannot hold the sparse tensor {name!r:.200}. Use its to_dense().")
    is_text = isinstance(metadata, dict) and all(isinstance(each, str) for each in (*metadata, *metadata.values()))
    if metadata is not None and not is_text:
        raise TypeError(f"Expected metadata to be a dict from str to str, but got {metadata!r:.60}.")
    return checked


def _view_of(tensor: torch.Tensor) -> tuple[object, ...]:
    """This is equal for any two tensors that `save` would tie. The stride of a dim of length 1 is never used."""
    strides = tuple(stride for stride, length in zip(tensor.stride(), tensor.shape, strict=True) if length > 1)
    return tensor.device, tensor.data_ptr(), tensor.dtype, tensor.shape, strides


def _untied(tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    first: dict[tuple[object, ...], str] = {}
    return {
        name: tensor if first.setdefault(_view_of(tensor), name) == name else tensor.detach().clone()
        for name, tensor in tensors.items()
    }


def _covers(whole: object, part: object) -> bool:
    """Whether filling `whole` has filled `part` too."""
    if not (isinstance(whole, torch.Tensor) and isinstance(part, torch.Tensor)):
        return False
    if whole.layout != torch.strided or part.layout != torch.strided or whole.device != part.device:
        return False
    storage = whole.untyped_storage()
    if storage.data_ptr() == 0 or storage.data_ptr() != part.untyped_storage().data_ptr():
        return False
    return bool(whole.nbytes == storage.nbytes() or _view_of(whole) == _view_of(part))
