#include "core/formats/pytorch/read/signs.h"

#include <algorithm>

#include "core/cuda/transfer.h"
#include "core/memory/snapshot.h"

namespace tensorspan::pytorch {

bool can_negate(DType dtype) {
  return is_complex(dtype) || dtype == DType::Float16 || dtype == DType::BFloat16 || dtype == DType::Float32 ||
         dtype == DType::Float64;
}

Tensor with_signs(const Tensor& stored, Signs signs) {
  const size_t size = stored.extent().size();
  if (stored.device() != kHost) {
    // Arithmetic is the host's, so the rare tensor that has these flags makes a round trip.
    Task task;
    const Dims length{static_cast<int64_t>(size / info(stored.dtype()).item_size)};
    const Tensor range = cuda::copy_to({stored.storage(), stored.dtype(), length, {1}, stored.offset()}, kHost, task);
    const Tensor flipped = cuda::copy_to(with_signs(range, signs), stored.device(), task);
    return {flipped.storage(), stored.dtype(), stored.shape(), stored.strides(), 0};
  }
  StoragePtr copy = allocate_like(*stored.storage(), size);
  std::byte* bytes = copy->data();
  std::copy_n(stored.data(), size, bytes);
  const size_t step = info(stored.dtype()).item_size;
  const auto flip = [&](size_t end_of_number) {
    for (size_t at = end_of_number - 1; at < size; at += step) bytes[at] ^= std::byte{0x80};
  };
  if (signs.is_negated) flip(alignment_of(stored.dtype()));
  if (is_complex(stored.dtype()) && signs.is_negated != signs.is_conjugated) flip(step);
  return {std::move(copy), stored.dtype(), stored.shape(), stored.strides(), 0};
}

}  // namespace tensorspan::pytorch
