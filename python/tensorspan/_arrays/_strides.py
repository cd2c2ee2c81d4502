from math import prod

from .. import _native
from .._native import Tensor


def unreversed(tensor: Tensor) -> tuple[Tensor, list[int]]:
    """Gives the same elements with no negative stride, and the dims that this has flipped."""
    flipped = [dim for dim, stride in enumerate(tensor.strides) if stride < 0]
    shift = sum((tensor.shape[dim] - 1) * tensor.strides[dim] for dim in flipped)
    item_size = tensor.nbytes // prod(tensor.shape)
    return _native.view(tensor, tensor.shape, [abs(stride) for stride in tensor.strides], shift * item_size), flipped
