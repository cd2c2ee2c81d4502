#include "core/dlpack/dlpack.h"

#include <atomic>

#include "core/base/error.h"
#include "core/cuda/context.h"
#include "core/cuda/foreign.h"
#include "core/memory/stats.h"
#include "core/tensor/copy.h"

namespace tensorspan {
namespace {

std::atomic<uint64_t> imported_total{0};
std::atomic<uint64_t> shared_exports{0};

template <typename Managed>
struct Export {
  Managed managed;
  StoragePtr storage;
  /// The shape, then the strides. A copy, because some consumers edit them in place.
  Dims dims;
  std::shared_ptr<void> device_loan;
};

template <typename Managed>
void delete_export(Managed* managed) {
  auto* const owner = static_cast<Export<Managed>*>(managed->manager_ctx);
  if (owner->storage->as_block() != nullptr) --shared_exports;
  delete owner;
}

template <typename Managed>
Managed* make_export(const Tensor& tensor) {
  const DTypeInfo& type = info(tensor.dtype());
  if (!type.dlpack_code) fail(Code::DType, "DLPack has no ", type.name, ". Convert the tensor to another dtype first.");
  const size_t rank = tensor.rank();
  Dims dims;
  // The spare element keeps both pointers non-null at rank 0.
  dims.reserve(2 * rank + 1);
  dims.insert(dims.end(), tensor.shape().begin(), tensor.shape().end());
  dims.insert(dims.end(), tensor.strides().begin(), tensor.strides().end());
  dims.push_back(0);

  std::shared_ptr<void> device_loan;
  if (const cuda::DeviceStorage* on_device = cuda::as_device_storage(*tensor.storage())) {
    on_device->check_not_lost();
    cuda::check_not_poisoned(tensor.device());
    device_loan = cuda::lend_to_library(tensor.storage());
  } else {
    tensor.storage()->expose();
  }
  auto* owner = new Export<Managed>{{}, tensor.storage(), std::move(dims), std::move(device_loan)};
  if (tensor.is_shared()) ++shared_exports;
  owner->managed.manager_ctx = owner;
  owner->managed.deleter = delete_export<Managed>;
  owner->managed.dl_tensor = {
      .data = reinterpret_cast<void*>(tensor.address()),
      .device = dlpack_device(tensor),
      .ndim = static_cast<int32_t>(rank),
      .dtype = {*type.dlpack_code, static_cast<uint8_t>(type.item_size * 8), 1},
      .shape = owner->dims.data(),
      .strides = owner->dims.data() + rank,
      .byte_offset = 0,
  };
  return &owner->managed;
}

template <typename Managed>
class Import final : public Storage {
 public:
  Import(std::byte* data, size_t size, bool read_only) : Storage(data, size, read_only) { imported_total += size; }
  ~Import() override {
    imported_total -= size();
    run_deleter(managed_);
  }

  /// Called last, so that a failed import leaves the struct with the caller.
  void own(Managed* managed) { managed_ = managed; }

 private:
  Managed* managed_ = nullptr;
};

template <typename... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  fail(Code::DLPack, "Cannot import the DLPack tensor: ", parts...);
}

/// A `DLTensor` that has passed every check that can be made without knowing the size of its buffer.
struct View {
  int device = kHost;
  DType dtype{};
  Dims shape;
  Dims strides;
  Extent extent;
  /// Null when the view is empty.
  std::byte* first = nullptr;
};

View validate(const DLTensor& tensor) {
  const int32_t device = tensor.device.device_type;
  if (device != kDLDeviceCpu && device != kDLDeviceCudaHost && device != kDLDeviceCuda) {
    refuse("it is on device type ", device, ", and only host and CUDA memory are supported. Move it to the CPU first.");
  }
  if (device == kDLDeviceCuda && tensor.device.device_id < 0)
    refuse("its device is cuda:", tensor.device.device_id, ".");
  const std::optional<DType> dtype = find_dtype(tensor.dtype);
  if (!dtype) {
    refuse("no dtype has type code ", +tensor.dtype.code, ", ", +tensor.dtype.bits, " bits and ", tensor.dtype.lanes,
           " lane(s).");
  }
  if (tensor.ndim < 0 || tensor.ndim > static_cast<int32_t>(kMaxRank)) {
    refuse("its rank is ", tensor.ndim, ", not between 0 and ", kMaxRank, ".");
  }
  if (tensor.ndim > 0 && tensor.shape == nullptr) refuse("its rank is ", tensor.ndim, ", but its shape is null.");

  View view;
  if (device == kDLDeviceCuda) view.device = tensor.device.device_id;
  view.dtype = *dtype;
  view.shape = Dims(tensor.shape, tensor.shape + tensor.ndim);
  try {
    view.strides = tensor.strides ? Dims(tensor.strides, tensor.strides + tensor.ndim) : contiguous_strides(view.shape);
    view.extent = extent_of(view.shape, view.strides, view.dtype);
  } catch (const Error& error) {
    fail(Code::DLPack, "Cannot import the DLPack tensor. ", error.what());
  }
  if (view.extent.size() == 0) return view;

  if (tensor.data == nullptr) refuse("its shape is ", to_string(view.shape), ", but its data is null.");
  uintptr_t first = 0;
  uintptr_t end = 0;
  if (__builtin_add_overflow(reinterpret_cast<uintptr_t>(tensor.data), tensor.byte_offset, &first) ||
      __builtin_add_overflow(first, view.extent.high, &end) || first <= static_cast<uintptr_t>(-view.extent.low)) {
    refuse("its byte offset ", tensor.byte_offset, " and strides ", to_string(view.strides),
           " reach outside the address space.");
  }
  view.first = reinterpret_cast<std::byte*>(first);
  return view;
}

template <typename Managed>
Tensor import_managed(Managed* managed, bool read_only) {
  View view = validate(managed->dl_tensor);
  const auto first = reinterpret_cast<uintptr_t>(view.first);
  // A struct does not say which stream is writing it, and our copies and our peers are ordered with none.
  if (view.device != kHost) cuda::synchronize(view.device);

  if (first % alignment_of(view.dtype) != 0) {
    if (view.device != kHost) refuse("its device memory is not aligned to ", alignment_of(view.dtype), " bytes.");
    Tensor copy = Tensor::empty(view.dtype, view.shape);
    copy_strided(view.first, view.dtype, view.shape, view.strides, copy.data());
    count_copy(copy.byte_length());
    run_deleter(managed);
    return copy;
  }

  if (managed->deleter == delete_export<Managed>) {
    const StoragePtr& storage = static_cast<Export<Managed>*>(managed->manager_ctx)->storage;
    // Whoever held the struct may have marked it read-only since, which the original storage cannot express.
    if (!read_only || storage->read_only()) {
      const int64_t offset = view.first ? static_cast<int64_t>(first - storage->address()) : 0;
      Tensor tensor(storage, view.dtype, std::move(view.shape), std::move(view.strides), offset);
      run_deleter(managed);
      return tensor;
    }
  }

  if (view.device != kHost) {
    const cuda::Pointer start = first - static_cast<uintptr_t>(-view.extent.low);
    auto storage = std::make_shared<cuda::ForeignStorage>(view.device, start, view.extent.size(), read_only);
    Tensor tensor(storage, view.dtype, std::move(view.shape), std::move(view.strides), -view.extent.low);
    storage->owners.push_back(cuda::make_owner([managed] { run_deleter(managed); }));
    return tensor;
  }

  auto storage = std::make_shared<Import<Managed>>(view.first + view.extent.low, view.extent.size(), read_only);
  Tensor tensor(storage, view.dtype, std::move(view.shape), std::move(view.strides), -view.extent.low);
  storage->own(managed);
  return tensor;
}

}  // namespace

DLManagedTensorVersioned* export_dlpack(const Tensor& tensor, bool copied) {
  auto* managed = make_export<DLManagedTensorVersioned>(tensor);
  managed->version = {kDLPackMajor, kDLPackMinor};
  managed->flags = (tensor.storage()->read_only() ? kDLFlagReadOnly : 0) | (copied ? kDLFlagCopied : 0);
  return managed;
}

DLManagedTensor* export_dlpack_legacy(const Tensor& tensor) {
  if (tensor.storage()->read_only()) {
    fail(Code::DLPack, "Cannot export a read-only tensor as legacy DLPack, which has no read-only flag. ",
         "Use the versioned form, or export a copy.");
  }
  return make_export<DLManagedTensor>(tensor);
}

Tensor import_dlpack(DLManagedTensorVersioned* managed) {
  if (managed == nullptr) refuse("it is null.");
  if (managed->version.major != kDLPackMajor) {
    refuse("its version is ", managed->version.major, ".", managed->version.minor, ", and only major version ",
           kDLPackMajor, " is supported.");
  }
  return import_managed(managed, (managed->flags & kDLFlagReadOnly) != 0);
}

Tensor import_dlpack(DLManagedTensor* managed) {
  if (managed == nullptr) refuse("it is null.");
  return import_managed(managed, false);
}

DLDevice dlpack_device(const Tensor& tensor) {
  return tensor.device() == kHost ? DLDevice{kDLDeviceCpu, 0} : DLDevice{kDLDeviceCuda, tensor.device()};
}

uint64_t imported_bytes() { return imported_total.load(std::memory_order_relaxed); }

bool has_shared_exports() { return shared_exports.load(std::memory_order_relaxed) != 0; }

std::optional<DType> find_dtype(DLDataType type) {
  for (const DTypeInfo& row : dtypes()) {
    if (row.dlpack_code == type.code && row.item_size * 8 == type.bits && type.lanes == 1) return row.dtype;
  }
  return std::nullopt;
}

}  // namespace tensorspan
