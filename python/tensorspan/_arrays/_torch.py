from functools import partial
from typing import Any

import torch
from torch.utils import dlpack

from .. import _native
from .._errors import TensorspanError
from .._native import Tensor
from . import from_cuda_protocol, from_protocol
from ._carriers import CARRIERS, as_carrier
from ._claim import Claim
from ._torch_reversed import copy_with_write_back
from ._torch_users import counts_users, is_held_only_by

_CARRIED = {getattr(torch, name): name for name in CARRIERS if hasattr(torch, name)}
# DLPack calls these int8 and uint8. Older releases of PyTorch lack them.
_SUB_BYTE = {getattr(torch, f"{kind}{bits}", None) for kind in ("int", "uint") for bits in range(1, 8)}


def to_array(tensor: Tensor) -> Any:
    if not hasattr(torch, tensor.dtype):
        raise TensorspanError("ERR_DTYPE", f"PyTorch has no {tensor.dtype}. Cast the tensor, or pass it to NumPy.")
    if tensor.dtype in CARRIERS:
        return to_array(as_carrier(tensor)).view(getattr(torch, tensor.dtype))
    if tensor._is_on_device and not (torch.version.cuda and torch.cuda.is_available()):
        raise TensorspanError(
            "ERR_NO_DEVICE",
            f"The tensor is on {tensor.device}, but PyTorch {torch.__version__} cannot use CUDA here. "
            "Install a CUDA build that suits the driver, or move the tensor to the CPU first.",
        )
    if tensor._is_reversed and tensor.is_shared:
        return copy_with_write_back(tensor)
    # PyTorch ignores the read-only flag, and a write to a read-only mapping would crash.
    return dlpack.from_dlpack(tensor.__dlpack__(copy=tensor._is_read_only or None))


from_loaded = to_array


def view(tensor: Tensor) -> Any:
    return dlpack.from_dlpack(tensor.__dlpack__())


def to_tensor(array: Any) -> Tensor:
    is_cpu = array.is_cpu
    if not is_cpu and not array.is_cuda:
        raise TensorspanError("ERR_UNSUPPORTED", f"The tensor is on {array.device}. Move it with cpu() first.")
    if array.layout is not torch.strided or array.is_nested:
        raise TensorspanError("ERR_UNSUPPORTED", "The tensor is sparse or nested. Make it dense first.")
    if array.is_quantized:
        raise TensorspanError("ERR_UNSUPPORTED", "The tensor is quantized. Use dequantize() first.")
    if array.dtype in _SUB_BYTE:
        raise TensorspanError("ERR_DTYPE", f"No dtype stands for {array.dtype}. For its bytes, use view(torch.uint8).")
    # DLPack drops these two lazy flags, which would change the sign of the values.
    if array.is_conj() or array.is_neg():
        array = _with_signs(array)
        _native.count_copy(array.nbytes)
    if carried := _CARRIED.get(array.dtype):
        return _native.reinterpret(to_tensor(array.detach().view(getattr(torch, CARRIERS[carried]))), carried)
    if not is_cpu:
        # PyTorch exports only from its current device.
        with torch.cuda.device(array.device):
            return from_cuda_protocol(array.detach())
    if type(array) is not torch.Tensor:
        return from_protocol(array.detach())
    return _native.from_capsule(dlpack.to_dlpack(array.detach() if array.requires_grad else array))


def _with_signs(array: Any) -> Any:
    """Gives a copy in which the lazy conjugation and negation have been done."""
    if not array.is_complex() or array.element_size() > 4:
        return array.resolve_conj().resolve_neg()
    # PyTorch lacks the kernels for complex32 and bcomplex32, so the two sign bits are flipped here.
    is_conj, is_neg = array.is_conj(), array.is_neg()
    stored = array.detach().conj() if is_conj else array.detach()
    stored = stored._neg_view() if is_neg else stored
    return (stored.view(torch.int32) ^ (is_neg * 2**15 - (is_neg != is_conj) * 2**31)).view(array.dtype)


def for_message(array: Any) -> Tensor | Claim:
    tensor = to_tensor(array)
    return claim(array, tensor) if tensor._is_on_device else tensor


def plain_for_message(array: Any) -> Tensor:
    # PyTorch refuses to export a tensor that is sparse, nested or quantized.
    if not array.is_cpu or array.requires_grad or array.is_conj() or array.is_neg() or array.dtype in _SUB_BYTE:
        raise BufferError
    return _native.from_capsule(dlpack.to_dlpack(array))


def claim(array: Any, tensor: Tensor) -> Tensor | Claim:
    """`tensor` must have been exported from a `detach()` of `array`, so that it is a user of the storage of its own."""
    if type(array) is not torch.Tensor or array.is_conj() or array.is_neg() or not counts_users():
        return tensor
    storage = array.untyped_storage()
    # A storage that cannot grow is a view of memory that something else owns, such as another library's array.
    if not storage.resizable():
        return tensor
    return Claim(tensor, storage._cdata, partial(is_held_only_by, [storage]), storage.nbytes())
