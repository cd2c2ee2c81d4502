#include "core/compute/gather.h"

#include <cstring>

#include "core/compute/reduce/cursor.h"
#include "core/compute/reduce/dims.h"
#include "core/tensor/cast.h"
#include "core/tensor/copy.h"

namespace tensorspan {
namespace {

/// A call to memcpy costs several times as much as moving one element.
inline void copy_bytes(std::byte* to, const std::byte* from, int64_t size) {
  // clang-format off
  switch (size) {
    case 1: std::memcpy(to, from, 1); return;
    case 2: std::memcpy(to, from, 2); return;
    case 4: std::memcpy(to, from, 4); return;
    case 8: std::memcpy(to, from, 8); return;
    default: std::memcpy(to, from, static_cast<size_t>(size));
  }
  // clang-format on
}

/// Gives a private, checked copy with no negative values: another process may be writing to `indices`.
std::vector<int64_t> read_indices(const Tensor& source, size_t dim, const Tensor& indices) {
  if (indices.dtype() < DType::Int8 || indices.dtype() > DType::UInt64) {
    fail(Code::DType, "indexSelect: indices must be integers, but they are ", dtype_and_shape(indices), ".");
  }
  std::vector<int64_t> positions(static_cast<size_t>(indices.size()));
  cast_into(indices, DType::Int64, reinterpret_cast<std::byte*>(positions.data()));
  const int64_t length = source.shape()[dim];
  const bool is_unsigned = indices.dtype() == DType::UInt64;
  for (int64_t& index : positions) {
    if (index >= length || index < (is_unsigned ? 0 : -length)) {
      fail(Code::Shape, "indexSelect: index ",
           is_unsigned ? std::to_string(static_cast<uint64_t>(index)) : std::to_string(index), ", at position ",
           &index - positions.data(), ", is out of range for dim ", dim, " of ", dtype_and_shape(source), ".");
    }
    if (index < 0) index += length;
  }
  return positions;
}

/// Refuses parts that differ from the first in dtype, or in any dim but `free_dim`.
void check_alike(const char* operation, std::span<const Tensor> parts, size_t free_dim) {
  const Tensor& first = parts.front();
  for (const Tensor& part : parts) {
    const auto refuse = [&](Code code, const std::string& reason) {
      fail(code, operation, ": ", reason, ". Tensor 0 is ", dtype_and_shape(first), " and tensor ",
           &part - parts.data(), " is ", dtype_and_shape(part), ".");
    };
    if (part.dtype() != first.dtype()) refuse(Code::DType, "dtypes differ, so convert one with astype()");
    if (part.rank() != first.rank()) refuse(Code::Shape, "ranks differ");
    for (size_t i = 0; i < part.rank(); ++i) {
      if (i != free_dim && part.shape()[i] != first.shape()[i]) {
        refuse(Code::Shape, "shapes differ in dim " + std::to_string(i));
      }
    }
  }
}

/// Each position of the dims before `dim` is a row of the result, which has one row of every part.
Tensor join(std::span<const Tensor> parts, Dims shape, size_t dim) {
  Tensor result = Tensor::empty(parts.front().dtype(), std::move(shape));
  if (result.size() == 0) return result;
  const int64_t rows = product_of(std::span(result.shape()).first(dim));
  const int64_t pitch = static_cast<int64_t>(result.byte_length()) / rows;
  std::byte* out = result.data();
  for (const Tensor& part : parts) {
    const int64_t width = static_cast<int64_t>(part.byte_length()) / rows;
    if (rows == 1 || width == 0) {
      copy_strided(part.data(), part.dtype(), part.shape(), part.strides(), out);
    } else {
      const StoragePtr packed = part.is_contiguous() ? nullptr : allocate(part.byte_length());
      if (packed) copy_strided(part.data(), part.dtype(), part.shape(), part.strides(), packed->data());
      const std::byte* in = packed ? packed->data() : part.data();
      split_tasks(rows, width / 4 + 8, [=](int64_t begin, int64_t end) {
        for (int64_t row = begin; row < end; ++row) copy_bytes(out + row * pitch, in + row * width, width);
      });
    }
    out += width;
  }
  return result;
}

}  // namespace

Tensor index_select(const Tensor& source, int64_t signed_dim, const Tensor& indices) {
  const size_t dim = resolve_dim("indexSelect", source, signed_dim);
  const std::vector<int64_t> positions = read_indices(source, dim, indices);
  const std::span<const int64_t> lengths = source.shape();
  const std::span<const int64_t> strides = source.strides();
  Dims shape(lengths.begin(), lengths.begin() + static_cast<ptrdiff_t>(dim));
  for (const int64_t length : indices.shape()) shape.push_back(length);
  for (const int64_t length : lengths.subspan(dim + 1)) shape.push_back(length);
  Tensor result = Tensor::empty(source.dtype(), std::move(shape));
  if (result.size() == 0) return result;

  const std::vector<Loop> outer = plan_loops(lengths.first(dim), strides.first(dim));
  const std::vector<Loop> inner = plan_loops(lengths.subspan(dim + 1), strides.subspan(dim + 1));
  const auto item = static_cast<int64_t>(info(source.dtype()).item_size);
  const int64_t slice = product_of(lengths.subspan(dim + 1));
  const bool is_packed = inner.size() == 1 && inner[0].in_step == 1;
  const int64_t count = std::ssize(positions);
  split_tasks(result.size() / slice, slice + 8, [&](int64_t begin, int64_t end) {
    const std::byte* const first = source.data();
    const int64_t step = strides[dim];
    const int64_t bytes = slice * item;
    std::byte* out = result.data() + begin * bytes;
    Cursor row(outer, begin / count);
    for (int64_t i = begin % count; begin < end; ++begin, out += bytes) {
      const std::byte* in = first + (row.in() + positions[static_cast<size_t>(i)] * step) * item;
      if (is_packed) {
        copy_bytes(out, in, bytes);
      } else {
        run_loops(inner, [=](int64_t from, int64_t to) { copy_bytes(out + to * item, in + from * item, item); });
      }
      if (++i == count) i = 0, row.advance();
    }
  });
  return result;
}

Tensor cat(std::span<const Tensor> parts, int64_t signed_dim) {
  if (parts.empty()) fail(Code::InvalidArgument, "cat: there must be at least one tensor.");
  const size_t dim = resolve_dim("cat", parts.front(), signed_dim);
  check_alike("cat", parts, dim);
  Dims shape = parts.front().shape();
  for (const Tensor& part : parts.subspan(1)) {
    shape[dim] += part.shape()[dim];
    if (shape[dim] > kMaxSize) fail(Code::TooLarge, "cat: the lengths of dim ", dim, " add up to 2^53 or more.");
  }
  return join(parts, std::move(shape), dim);
}

Tensor stack(std::span<const Tensor> parts, int64_t signed_dim) {
  if (parts.empty()) fail(Code::InvalidArgument, "stack: there must be at least one tensor.");
  const size_t dim = resolve_dim("stack", parts.front(), signed_dim, 1);
  check_alike("stack", parts, kMaxRank);
  Dims shape = parts.front().shape();
  shape.insert(shape.begin() + static_cast<ptrdiff_t>(dim), std::ssize(parts));
  return join(parts, std::move(shape), dim);
}

}  // namespace tensorspan
