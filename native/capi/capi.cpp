#include <cstdio>
#include <new>

#include "core/base/error.h"
#include "core/dlpack/dlpack.h"
#include "core/tensor/cast.h"
#include "tensorspan.h"

struct tensorspan_tensor {
  tensorspan::Tensor tensor;
};

namespace tensorspan {
namespace {

/// A fixed size, so that reporting a lack of memory needs none.
thread_local char last_error[2048];

tensorspan_status status_of(Code code) {
  switch (code) {
    case Code::InvalidArgument:
      return TENSORSPAN_INVALID_ARGUMENT;
    case Code::Shape:
      return TENSORSPAN_INVALID_SHAPE;
    case Code::DType:
      return TENSORSPAN_INVALID_DTYPE;
    case Code::DLPack:
      return TENSORSPAN_INVALID_DLPACK;
    case Code::TooLarge:
      return TENSORSPAN_TOO_LARGE;
    case Code::OutOfMemory:
      return TENSORSPAN_OUT_OF_MEMORY;
    case Code::Device:
      return TENSORSPAN_WRONG_DEVICE;
    default:
      return TENSORSPAN_SYSTEM_ERROR;
  }
}

tensorspan_status record(tensorspan_status status, const char* message) noexcept {
  std::snprintf(last_error, sizeof(last_error), "%s", message);
  return status;
}

template <typename T>
T* required(T* pointer, const char* name) {
  if (pointer == nullptr) fail(Code::InvalidArgument, "Expected `", name, "` not to be NULL.");
  return pointer;
}

/// Stores what `make` returns in `*out`, or turns what it throws into a status.
template <typename T, typename Make>
tensorspan_status produce(T** out, Make make) noexcept {
  try {
    required(out, "out");
    *out = make();
    return TENSORSPAN_OK;
  } catch (const Error& error) {
    return record(status_of(error.code()), error.what());
  } catch (const std::bad_alloc&) {
    return record(TENSORSPAN_OUT_OF_MEMORY, "The process is out of memory.");
  } catch (const std::exception& error) {
    return record(TENSORSPAN_SYSTEM_ERROR, error.what());
  } catch (...) {
    return record(TENSORSPAN_SYSTEM_ERROR, "Native code threw an unknown exception.");
  }
}

DType dtype_named(const char* name) {
  const std::optional<DType> dtype = find_dtype(name);
  if (!dtype) fail(Code::DType, "There is no dtype named \"", std::string_view(name).substr(0, 60), "\".");
  return *dtype;
}

}  // namespace
}  // namespace tensorspan

const char* tensorspan_last_error(void) { return tensorspan::last_error; }

tensorspan_status tensorspan_zeros(const char* dtype, const int64_t* shape, size_t rank, tensorspan_tensor** out) {
  using namespace tensorspan;
  return produce(out, [&] {
    const DType type = dtype_named(required(dtype, "dtype"));
    if (rank > 0) required(shape, "shape");
    element_count({shape, rank}, type);
    return new tensorspan_tensor{Tensor::empty(type, Dims(shape, shape + rank), Fill::Zero)};
  });
}

tensorspan_status tensorspan_from_dlpack(DLManagedTensorVersioned* managed, tensorspan_tensor** out) {
  return tensorspan::produce(out, [&] {
    auto* ours = reinterpret_cast<tensorspan::DLManagedTensorVersioned*>(tensorspan::required(managed, "managed"));
    // `new` allocates before it evaluates the initializer, so nothing can fail once the import has succeeded.
    return new tensorspan_tensor{tensorspan::import_dlpack(ours)};
  });
}

tensorspan_status tensorspan_to_dlpack(const tensorspan_tensor* tensor, DLManagedTensorVersioned** out) {
  return tensorspan::produce(out, [&] {
    auto* ours = tensorspan::export_dlpack(tensorspan::required(tensor, "tensor")->tensor);
    return reinterpret_cast<DLManagedTensorVersioned*>(ours);
  });
}

tensorspan_status tensorspan_copy(const tensorspan_tensor* tensor, const char* dtype, tensorspan_tensor** out) {
  using namespace tensorspan;
  return produce(out, [&] {
    const Tensor& source = required(tensor, "tensor")->tensor;
    if (source.device() != kHost) fail_on_device(source.device());
    return new tensorspan_tensor{cast(source, dtype != nullptr ? dtype_named(dtype) : source.dtype())};
  });
}

void tensorspan_release(tensorspan_tensor* tensor) { delete tensor; }
