#pragma once

#include "core/dlpack/abi.h"
#include "core/tensor/tensor.h"

namespace tensorspan {

/// The result holds its own reference to the storage until its deleter runs, on any thread. Strides go out as they
/// are, negative ones too. `copied` sets the flag that says the producer made a copy. Device memory is kept past
/// the deleter, until the kernels that were queued by then have ended. Throws `Code::DType` for a dtype that
/// DLPack lacks.
DLManagedTensorVersioned* export_dlpack(const Tensor& tensor, bool copied = false);
/// Throws `Code::DLPack` for read-only storage, which the legacy struct cannot mark.
DLManagedTensor* export_dlpack_legacy(const Tensor& tensor);

/// Takes over `managed` only when it returns: after a throw the caller still owns it. Whatever is wrong with the
/// struct is a `Code::DLPack`.
///
/// The storage spans exactly the view's extent, and runs the deleter once, on whichever thread drops the last view.
/// Two cases run the deleter before returning: misaligned data, which is copied and counted, and one of our own
/// exports, which gives back the storage that it came from.
///
/// For device memory it waits for all of this process's work on that device, and refuses misaligned data.
Tensor import_dlpack(DLManagedTensorVersioned* managed);
Tensor import_dlpack(DLManagedTensor* managed);

DLDevice dlpack_device(const Tensor& tensor);

/// The bytes of other libraries' memory that imports keep alive in this process.
uint64_t imported_bytes();

/// Whether a consumer still has an export of shared host memory.
bool has_shared_exports();

/// The row of the dtype table for a DLPack type, if there is one.
std::optional<DType> find_dtype(DLDataType type);

/// Gives a struct back to its producer. Both the struct and its deleter may be null.
template <typename Managed>
void run_deleter(Managed* managed) {
  if (managed != nullptr && managed->deleter != nullptr) managed->deleter(managed);
}

}  // namespace tensorspan
