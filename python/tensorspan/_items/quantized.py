from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal

from .._display import Displayed, render_tensor
from .._errors import TensorspanError, bad_argument
from .raw import RawTensor

if TYPE_CHECKING:
    from .._native import Tensor

QUANTIZED = "quantized"

_Library = Literal["numpy", "torch", "jax"]


class QuantizedTensor(Displayed):
    """A tensor in one of ggml's block types. It comes from `quantize`, a checkpoint or Node.

    `shape` counts elements. `blocks` is a contiguous uint8 array of the same shape but for its last dim, which counts
    the bytes of a row. It is not copied. The results of the methods are float32 arrays in shared memory.

    >>> tensorspan.QuantizedTensor("q8_0", (2, 32), numpy.zeros((2, 34), "uint8"))
    tensorspan.QuantizedTensor(q8_0[2, 32])
    """

    __module__ = "tensorspan"
    __slots__ = ("attributes", "blocks", "dtype", "shape")

    layout = QUANTIZED

    def __init__(
        self, dtype: str, shape: Iterable[int], blocks: Any, attributes: Mapping[Any, Any] | None = None
    ) -> None:
        # The extension is imported on use, so that the value codec can run where it cannot.
        from .. import _native

        item = RawTensor(QUANTIZED, _type_name("dtype", dtype), shape, {"data": blocks}, attributes)
        self.dtype = dtype
        self.shape = item.shape
        self.blocks = blocks
        self.attributes = item.attributes
        try:
            _native.check_quantized(*self._weights())
        except TensorspanError as error:
            raise TensorspanError(error.code, f"Cannot make this quantized tensor: {error}") from None

    @property
    def nbytes(self) -> int:
        """Of the blocks."""
        return int(self.blocks.nbytes)

    def dequantize(self, arrays: _Library | None = None) -> Any:
        """Every element, as an array of the library `arrays`, or else of the one that `blocks` belongs to."""
        from .. import _native

        return _as_array(_native.dequantize(*self._weights()), arrays, self.blocks)

    def dequantize_rows(self, indices: Any, arrays: _Library | None = None) -> Any:
        """What `dequantize()[indices]` gives for an array or list of integers, with only those rows read."""
        from .. import _native
        from .._arrays import from_dlpack

        if not hasattr(indices, "__dlpack__"):
            import numpy as np

            indices = np.asarray(indices, None if np.size(indices) else np.int64)
        return _as_array(_native.dequantize_rows(*self._weights(), from_dlpack(indices)), arrays, self.blocks)

    def matmul_t(self, x: Any) -> Any:
        """`x @ weights.T`, computed on the packed blocks, as an array of the library that `x` belongs to."""
        from .. import _native
        from .._arrays import from_dlpack

        return _as_array(_native.matmul_t(*self._weights(), from_dlpack(x)), None, x)

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        return render_tensor(self, to_raw)

    def __repr__(self) -> str:
        return f"tensorspan.QuantizedTensor({self.dtype}{list(self.shape)})"

    def _weights(self) -> tuple["Tensor", str, tuple[int, ...]]:
        from .._arrays import from_dlpack

        return from_dlpack(self.blocks), self.dtype, self.shape


def quantize(array: Any, type: str) -> QuantizedTensor:
    """Packs the rows of a float array into blocks of `type`, which lie in shared memory.

    >>> tensorspan.quantize(numpy.ones((4, 256), "float32"), "q4_k").nbytes
    576
    """
    from .. import _native
    from .._arrays import from_dlpack

    source = from_dlpack(array)
    blocks = _native.quantize(source, _type_name("type", type))
    return QuantizedTensor(type, source.shape, _as_array(blocks, None, array))


def from_raw(item: RawTensor) -> QuantizedTensor:
    if item.parts.keys() != {"data"} or item.part_types:
        raise TensorspanError("ERR_SHAPE", 'a quantized tensor has the one part "data".')
    return QuantizedTensor(item.dtype or "", item.shape, item.parts["data"], item.attributes)


def to_raw(tensor: QuantizedTensor) -> RawTensor:
    return RawTensor(QUANTIZED, tensor.dtype, tensor.shape, {"data": tensor.blocks}, tensor.attributes)


def _type_name(name: str, value: object) -> str:
    if not isinstance(value, str) or not value.isascii():
        raise bad_argument(name, 'the name of a type, such as "q4_k"', value)
    return value


def _as_array(tensor: "Tensor", library: str | None, like: object) -> Any:
    from .._arrays import library_of, to_array

    return to_array(tensor, library if library is not None else library_of(like) or "numpy")
