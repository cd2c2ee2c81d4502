import sys
from functools import cache, partial
from typing import Any

import torch
from torch.utils import dlpack

from .. import _native
from .._errors import TensorspanError
from .._native import Tensor
from . import from_cuda_protocol, from_protocol
from ._claim import Claim


def to_array(tensor: Tensor) -> Any:
    if not hasattr(torch, tensor.dtype):
        raise TensorspanError("ERR_DTYPE", f"PyTorch has no {tensor.dtype}. Cast the tensor, or pass it to NumPy.")
    if tensor._is_on_device and not (torch.version.cuda and torch.cuda.is_available()):
        raise TensorspanError(
            "ERR_NO_DEVICE",
            f"The tensor is on {tensor.device}, but PyTorch {torch.__version__} cannot use CUDA here. "
            "Install a CUDA build that suits the driver, or move the tensor to the CPU first.",
        )
    # PyTorch ignores the read-only flag, and a write to a read-only mapping would crash.
    return dlpack.from_dlpack(tensor.__dlpack__(copy=tensor._is_read_only or None))


from_loaded = to_array


def to_tensor(array: Any) -> Tensor:
    is_cpu = array.is_cpu
    if not is_cpu and not array.is_cuda:
        raise TensorspanError("ERR_UNSUPPORTED", f"The tensor is on {array.device}. Move it with cpu() first.")
    if array.layout is not torch.strided or array.is_nested:
        raise TensorspanError("ERR_UNSUPPORTED", "The tensor is sparse or nested. Make it dense first.")
    if array.is_quantized:
        raise TensorspanError("ERR_UNSUPPORTED", "The tensor is quantized. Use dequantize() first.")
    # DLPack drops these two lazy flags, which would change the sign of the values.
    if array.is_conj() or array.is_neg():
        array = array.resolve_conj().resolve_neg()
        _native.count_copy(array.nbytes)
    if not is_cpu:
        # PyTorch exports only from its current device.
        with torch.cuda.device(array.device):
            return from_cuda_protocol(array.detach())
    if type(array) is not torch.Tensor:
        return from_protocol(array.detach())
    return _native.from_capsule(dlpack.to_dlpack(array.detach() if array.requires_grad else array))


def for_message(array: Any) -> Tensor | Claim:
    tensor = to_tensor(array)
    return claim(array, tensor) if tensor._is_on_device else tensor


def claim(array: Any, tensor: Tensor) -> Tensor | Claim:
    """`tensor` must have been exported from a `detach()` of `array`, so that it is a user of the storage of its own."""
    if type(array) is not torch.Tensor or array.is_conj() or array.is_neg() or not _counts_users():
        return tensor
    storage = array.untyped_storage()
    # A storage that cannot grow is a view of memory that something else owns, such as another library's array.
    if not storage.resizable():
        return tensor
    return Claim(tensor, storage._cdata, partial(_is_held_only_by, [storage]), storage.nbytes())


def _users(box: list[Any]) -> tuple[int, int]:
    """The references to the storage in `box`: from tensors, and from Python to the storage's own object."""
    return torch._C._storage_Use_Count(box[0]._cdata), sys.getrefcount(box[0])


@cache
def _users_of_one_claim() -> tuple[int, int]:
    """How many of those references are PyTorch's and Python's own differs between releases."""
    array = torch.empty(1, device="cpu")
    box = [array.untyped_storage()]
    return _users(box)


def _is_held_only_by(box: list[Any], claims: int) -> bool:
    return _users(box) == tuple(count + claims - 1 for count in _users_of_one_claim())


@cache
def _counts_users() -> bool:
    """The count is private to PyTorch, so it is tried before it is trusted. Without it, results are copied."""
    try:
        array = torch.empty(1, device="cpu")
        box = [array.untyped_storage()]
        alias = array.detach()
        tensors, objects = _users_of_one_claim()
        with_alias, storage = _users(box), alias.untyped_storage()
        return with_alias == (tensors + 1, objects) and storage is box[0] and _users(box)[1] == objects + 1
    except Exception:
        return False
