"""DLPack has no code for some dtypes. Their bits cross as a carrier: a dtype of the same size and alignment."""

from .. import _native
from .._native import Tensor

CARRIERS = {"bcomplex32": "complex32", "float8_e5m3fnu": "uint8"}


def as_carrier(tensor: Tensor) -> Tensor:
    """Gives the same memory with a dtype that DLPack has."""
    carrier = CARRIERS.get(tensor.dtype)
    return tensor if carrier is None else _native.reinterpret(tensor, carrier)
