#include "core/matmul/matmul.h"

#include <algorithm>

#include "core/matmul/product.h"
#include "core/tensor/cast.h"
#include "core/tensor/label.h"

namespace tensorspan {
namespace {

template <typename... Parts>
[[noreturn]] void refuse(Code code, const char* reason, const Tensor& a, const Tensor& b, const Parts&... advice) {
  fail(code, "matmul: ", reason, ". a is ", dtype_and_shape(a), " and b is ", dtype_and_shape(b), ".", advice...);
}

/// Gives the dims to the left of the matrices, after broadcasting.
Dims batch_shape(const Tensor& a, const Tensor& b) {
  Dims batch(std::max({a.rank(), b.rank(), size_t{2}}) - 2, 1);
  for (const Tensor* operand : {&a, &b}) {
    for (size_t back = 3; back <= operand->rank(); ++back) {
      const int64_t length = operand->shape()[operand->rank() - back];
      int64_t& joint = batch[batch.size() + 2 - back];
      if (length == 1) continue;
      if (joint != 1 && joint != length) refuse(Code::Shape, "the batch dims do not broadcast", a, b);
      joint = length;
    }
  }
  return batch;
}

/// Gives the stride of the dim that is `back` from the end, or zero where it is broadcast.
int64_t step_of(const Tensor& tensor, size_t back) {
  return back > tensor.rank() || tensor.shape()[tensor.rank() - back] == 1 ? 0 : tensor.strides()[tensor.rank() - back];
}

template <typename T>
void multiply_as(const Tensor& a, const Tensor& b, const Tensor& out, Task& task) {
  const bool is_b_vector = b.rank() == 1;
  gemm::Product<T> product{
      .m = a.rank() == 1 ? 1 : a.shape()[a.rank() - 2],
      .n = is_b_vector ? 1 : b.shape().back(),
      .k = a.shape().back(),
      .a = {reinterpret_cast<const T*>(a.data()), step_of(a, 2), step_of(a, 1)},
      .b = {reinterpret_cast<const T*>(b.data()), step_of(b, is_b_vector ? 1 : 2), is_b_vector ? 0 : step_of(b, 1)},
      .c = reinterpret_cast<T*>(out.data()),
      .batch = {},
  };
  const Dims batch = batch_shape(a, b);
  for (size_t i = 0; i < batch.size(); ++i) {
    const size_t back = batch.size() + 2 - i;
    if (batch[i] > 1) product.batch.push_back({batch[i], step_of(a, back), step_of(b, back)});
  }
  gemm::multiply(std::move(product), task);
}

/// Gives a view of the real parts (0) or the imaginary ones (1).
Tensor part_of(const Tensor& tensor, DType real, int64_t part) {
  Dims strides = tensor.strides();
  for (int64_t& stride : strides) stride *= 2;
  const int64_t offset = tensor.offset() + part * static_cast<int64_t>(info(real).item_size);
  return {tensor.storage(), real, tensor.shape(), std::move(strides), offset};
}

/// A complex product takes four real products. The way with three loses digits when the parts differ in size.
template <typename T>
void multiply_complex(const Tensor& a, const Tensor& b, DType real, const Tensor& out, Task& task) {
  const Tensor term = Tensor::empty(real, out.shape());
  const auto* terms = reinterpret_cast<const T*>(term.data());
  for (const int64_t a_part : {0, 1}) {
    for (const int64_t b_part : {0, 1}) {
      multiply_as<T>(part_of(a, real, a_part), part_of(b, real, b_part), term, task);
      T* sums = reinterpret_cast<T*>(out.data()) + (a_part ^ b_part);
      for (int64_t i = 0; i < out.size(); ++i) {
        sums[2 * i] = a_part == 0 ? terms[i] : b_part == 0 ? sums[2 * i] + terms[i] : sums[2 * i] - terms[i];
      }
    }
  }
}

/// Gives a cast that keeps broadcast dims broadcast and a transposed matrix transposed.
Tensor widen(const Tensor& source, DType dtype) {
  Dims shape = source.shape();
  Dims strides = source.strides();
  const size_t last = source.rank() - 1;
  for (size_t i = 0; i <= last; ++i) shape[i] = strides[i] == 0 ? 1 : shape[i];
  const bool is_transposed = last > 0 && strides[last - 1] == 1 && strides[last] != 1;
  if (is_transposed) {
    std::swap(shape[last - 1], shape[last]);
    std::swap(strides[last - 1], strides[last]);
  }
  const Tensor wide = cast({source.storage(), source.dtype(), shape, strides, source.offset()}, dtype);
  for (size_t i = 0; i <= last; ++i) strides[i] = strides[i] == 0 ? 0 : wide.strides()[i];
  if (is_transposed) std::swap(strides[last - 1], strides[last]);
  return {wide.storage(), dtype, source.shape(), std::move(strides), wide.offset()};
}

/// Gives the dtype in which sums are kept.
DType working_dtype(DType dtype) {
  using enum DType;
  if (dtype == Int8 || dtype == Int16 || dtype == UInt8 || dtype == UInt16) return Int32;
  if (dtype == Complex32 || dtype == BComplex32) return Complex64;
  return info(dtype).item_size < 4 ? Float32 : dtype;
}

/// Throws for operands that do not fit together.
Dims result_shape(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype()) refuse(Code::DType, "the dtypes differ", a, b, " Convert one with astype().");
  if (a.dtype() == DType::Bool) refuse(Code::DType, "bool has no arithmetic", a, b, " Convert them with astype().");
  if (a.rank() == 0 || b.rank() == 0) {
    refuse(Code::Shape, "each operand needs at least one dim", a, b, " To scale a tensor, use mul().");
  }
  if (a.shape().back() != b.shape()[b.rank() == 1 ? 0 : b.rank() - 2]) {
    refuse(Code::Shape, "inner dimensions differ", a, b);
  }
  Dims shape = batch_shape(a, b);
  if (a.rank() > 1) shape.push_back(a.shape()[a.rank() - 2]);
  if (b.rank() > 1) shape.push_back(b.shape().back());
  return shape;
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b, Task& task) {
  const DType dtype = a.dtype();
  const Dims shape = result_shape(a, b);
  const bool has_no_terms = a.size() == 0 || b.size() == 0;
  if (const DType working = working_dtype(dtype); working != dtype) {
    if (has_no_terms) return cast(Tensor::empty(working, shape, Fill::Zero), dtype);
    return cast(matmul(widen(a, working), widen(b, working), task), dtype);
  }
  if (has_no_terms) return Tensor::empty(dtype, shape, Fill::Zero);

  Tensor out = Tensor::empty(dtype, shape);
  if (dtype == DType::Float32) {
    multiply_as<float>(a, b, out, task);
  } else if (dtype == DType::Float64) {
    multiply_as<double>(a, b, out, task);
  } else if (dtype == DType::Complex64) {
    multiply_complex<float>(a, b, DType::Float32, out, task);
  } else if (dtype == DType::Complex128) {
    multiply_complex<double>(a, b, DType::Float64, out, task);
  } else if (info(dtype).item_size == 4) {
    // Signed integers wrap to the same bits as unsigned ones.
    multiply_as<uint32_t>(a, b, out, task);
  } else {
    multiply_as<uint64_t>(a, b, out, task);
  }
  return out;
}

}  // namespace tensorspan
