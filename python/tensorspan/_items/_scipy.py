from typing import Any

import numpy as np

from .._errors import TensorspanError
from .raw import COO, CSR, RawTensor

try:
    from scipy import sparse
except ModuleNotFoundError as error:
    raise TensorspanError(
        "ERR_MISSING_MODULE", 'A sparse tensor needs SciPy, or arrays="torch". Install it with: pip install scipy'
    ) from error


def take_apart(matrix: Any) -> RawTensor:
    if matrix.format == "coo" or matrix.ndim != 2:
        matrix = matrix.tocoo()
        coords = np.array(getattr(matrix, "coords", None) or (matrix.row, matrix.col), np.int64)
        return RawTensor(COO, matrix.dtype.name, matrix.shape, {"values": matrix.data, "coords": coords})
    matrix = matrix.tocsr()
    parts = {
        "values": matrix.data[: matrix.nnz],
        "indices": matrix.indices[: matrix.nnz].astype(np.int64, copy=False),
        "indptr": matrix.indptr.astype(np.int64, copy=False),
    }
    return RawTensor(CSR, matrix.dtype.name, matrix.shape, parts)


def put_together(item: RawTensor, *, narrows_indices: bool) -> Any:
    """Narrowed indices are int32 where that fits, as `load_npz` gives them and as much of scikit-learn requires."""
    values = item.parts["values"]
    if not item.shape or values.dtype.type.__module__ != "numpy" or values.dtype == np.float16:
        return item
    dtype = np.int32 if narrows_indices and max(*item.shape, len(values)) < 2**31 else np.int64
    indices = {role: part.astype(dtype, copy=False) for role, part in item.parts.items() if role != "values"}
    if item.layout == CSR:
        return sparse.csr_array((values, indices["indices"], indices["indptr"]), shape=item.shape)
    try:
        return sparse.coo_array((values, tuple(indices["coords"])), shape=item.shape)
    except (TypeError, ValueError):
        # Before version 1.15, SciPy's sparse arrays have no more than two dims.
        return item
