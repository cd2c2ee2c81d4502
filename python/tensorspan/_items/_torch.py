from typing import Any

import torch

from .._errors import TensorspanError
from .raw import COO, CSR, RawTensor

_FLOAT4 = "float4_e2m1fn"
_FLOAT4_PAIRS = getattr(torch, "float4_e2m1fn_x2", None)


def take_apart(tensor: Any) -> RawTensor | None:
    if not tensor.is_cpu or tensor.is_nested:
        return None
    tensor = tensor.detach()
    if tensor.layout is torch.strided:
        if tensor.dtype != _FLOAT4_PAIRS or tensor.ndim == 0:
            return None
        shape = (*tensor.shape[:-1], 2 * tensor.shape[-1])
        return RawTensor("dense", _FLOAT4, shape, {"data": tensor.view(torch.uint8).reshape(-1)})
    try:
        return _take_sparse_apart(tensor)
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        raise TensorspanError("ERR_UNSUPPORTED", f"PyTorch cannot make CSR or COO of it: {cause}") from None


def _take_sparse_apart(tensor: Any) -> RawTensor:
    if tensor.dense_dim():
        raise TensorspanError(
            "ERR_UNSUPPORTED", "The tensor is hybrid, with sparse and dense dims. Use to_dense().to_sparse() first."
        )
    dtype = str(tensor.dtype).removeprefix("torch.")
    if tensor.ndim == 2 and tensor.layout in (torch.sparse_csr, torch.sparse_csc):
        tensor = tensor.to_sparse_csr()
        indices, indptr = tensor.col_indices().long(), tensor.crow_indices().long()
        return RawTensor(CSR, dtype, tensor.shape, {"values": tensor.values(), "indices": indices, "indptr": indptr})
    tensor = (tensor if tensor.is_sparse else tensor.to_sparse_coo()).coalesce()
    return RawTensor(COO, dtype, tensor.shape, {"values": tensor.values(), "coords": tensor.indices()})


def put_together(item: RawTensor) -> Any:
    if item.layout in (CSR, COO):
        try:
            return _csr(item) if item.layout == CSR else _coo(item.parts["coords"], item)
        except RuntimeError:
            # PyTorch refuses a shape of over 2**63 elements, or a dtype whose repeated entries PyTorch cannot add up.
            return item
    if _FLOAT4_PAIRS and (item.layout, item.dtype) == ("dense", _FLOAT4) and item.shape and item.shape[-1] % 2 == 0:
        data = item.parts.get("data")
        shape = torch.Size((*item.shape[:-1], item.shape[-1] // 2))
        if data is not None and data.dtype is torch.uint8 and data.numel() == shape.numel():
            return data.reshape(shape).view(_FLOAT4_PAIRS)
    return item


def _coo(coords: Any, item: RawTensor) -> Any:
    values = item.parts["values"]
    try:
        return torch.sparse_coo_tensor(coords, values, item.shape, check_invariants=True, is_coalesced=True)
    except RuntimeError:
        return torch.sparse_coo_tensor(coords, values, item.shape, check_invariants=True)


def _csr(item: RawTensor) -> Any:
    values, indices, indptr = (item.parts[role].contiguous() for role in ("values", "indices", "indptr"))
    try:
        return torch.sparse_csr_tensor(indptr, indices, values, item.shape, check_invariants=True)
    except RuntimeError:
        # PyTorch's kernels take the columns of a row to be sorted and distinct, which a file need not make them.
        rows = torch.repeat_interleave(indptr.diff())
        return _coo(torch.stack((rows, indices)), item).coalesce().to_sparse_csr()
