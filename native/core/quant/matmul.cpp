#include <algorithm>

#include "core/base/error.h"
#include "core/cpu/isa.h"
#include "core/cpu/threads.h"
#include "core/memory/private.h"
#include "core/quant/matmul/kernels.h"
#include "core/quant/quant.h"
#include "core/tensor/cast.h"
#include "core/tensor/label.h"
#include "core/tensor/private.h"

namespace tensorspan {
namespace {

using namespace packed;

/// Below these, waking another thread costs more than it saves.
constexpr size_t kLeastProducts = size_t{1} << 17;
constexpr size_t kLeastSpans = 64;
/// Each task starts with cold prefetches, so there are only enough of them to keep the threads level.
constexpr size_t kTasksPerThread = 24;
/// Rows that are dequantized together.
constexpr size_t kFloatPanelRows = 4;
/// A batch of float rows of x should stay in the second-level cache.
constexpr size_t kFloatBatchBytes = size_t{384} << 10;

size_t divide_up(size_t value, size_t unit) { return (value + unit - 1) / unit; }

/// This class holds uninitialized memory for `count` values.
template <typename T>
class Scratch {
 public:
  explicit Scratch(size_t count) : storage_(allocate_private(count * sizeof(T))) {}
  T* data() const { return reinterpret_cast<T*>(storage_->data()); }

 private:
  StoragePtr storage_;
};

const Kernels& active_kernels() {
#ifdef TENSORSPAN_X86
  if (active_isa() == Isa::Avx512) return kAvx512Kernels;
  if (active_isa() == Isa::Avx2) return kAvx2Kernels;
#endif
  return kPortableKernels;
}

struct Product {
  Rows weights;
  FloatRows x;
  float* out;

  /// Calls `work(weights, first row of x, rows of x, out)` on the threads, for batches of x and ranges of whole panels.
  /// No sum is split, so where the ranges end changes no result.
  template <typename Work>
  void split(size_t panel_rows, size_t batch_rows, const Work& work) const {
    const size_t batches = divide_up(x.count, batch_rows);
    const size_t least_rows = divide_up(kLeastProducts, x.length * std::min(x.count, batch_rows));
    const size_t level_rows = divide_up(weights.count, divide_up(thread_count() * kTasksPerThread, batches));
    const size_t task_rows = divide_up(std::max(least_rows, level_rows), panel_rows) * panel_rows;
    const size_t ranges = divide_up(weights.count, task_rows);
    split_work(batches * ranges, 1, [&](size_t task, size_t) {
      const size_t i = task / ranges * batch_rows;
      const size_t j = task % ranges * task_rows;
      work(Rows{weights.data + j * weights.row_bytes, std::min(task_rows, weights.count - j), weights.row_bytes}, i,
           std::min(batch_rows, x.count - i), Output{out + i * weights.count + j, weights.count});
    });
  }
};

void multiply_integers(const Product& product, const IntegerKernel& kernel) {
  const FloatRows& x = product.x;
  const bool is_tiled = x.count >= kTileRows;
  const size_t stride = is_tiled ? divide_up(x.count, kTileRows) * kTileRows : x.count;
  const size_t spans = divide_up(x.length, kSpanLength);
  const Scratch<RoundedSpan> rounded(spans * stride);
  split_work(spans * stride, kLeastSpans, [&](size_t begin, size_t end) {
    for (size_t at = begin; at < end; ++at) {
      const size_t row = at % stride;
      const size_t start = at / stride * kSpanLength;
      if (row >= x.count) {
        rounded.data()[at] = {};
        continue;
      }
      const size_t length = std::min(kSpanLength, x.length - start);
      round_span(x.values + row * x.length + start, length, kernel.encoding, rounded.data()[at]);
    }
  });
  const IntegerProduct multiply = is_tiled ? kernel.many_rows : kernel.few_rows;
  product.split(is_tiled ? kPanelRows : 1, kBatchRows,
                [&](const Rows& weights, size_t first, size_t count, const Output& out) {
                  multiply(weights, {rounded.data() + first, count, stride}, out);
                });
}

void multiply_floats(const Product& product, const QuantType& type, const Kernels& kernels) {
  const size_t length = product.x.length;
  const FloatProduct direct = type.name == "f32" ? kernels.f32 : type.name == "f16" ? kernels.f16 : nullptr;
  // A batch is whole tiles on every instruction set. Weights that need dequantizing get it again for each batch.
  const size_t batch_rows = std::max<size_t>(kFloatBatchBytes / (length * sizeof(float)) / 12, direct ? 1 : 6) * 12;
  product.split(kFloatPanelRows, batch_rows, [&](const Rows& weights, size_t first, size_t count, const Output& out) {
    const FloatRows x{product.x.values + first * length, count, length};
    if (direct != nullptr) return direct(weights, x, out);
    const Scratch<float> panel(kFloatPanelRows * length);
    for (size_t j = 0; j < weights.count; j += kFloatPanelRows) {
      const size_t rows = std::min(kFloatPanelRows, weights.count - j);
      type.dequantize(weights.data + j * weights.row_bytes, panel.data(), rows * length / type.block_length);
      kernels.f32({reinterpret_cast<const std::byte*>(panel.data()), rows, length * sizeof(float)}, x,
                  {out.data + j, out.stride});
    }
  });
}

bool is_real_float(DType dtype) { return dtype >= DType::Float16 && !is_complex(dtype); }

void check_operands(const Item& weights, const QuantType& type, const Tensor& x) {
  const auto refuse = [&](Code code, const char* reason) {
    fail(code, "matmulT: ", reason, ". The weights are ", type.name, to_string(weights.shape), " and x is ",
         dtype_and_shape(x), ".");
  };
  if (type.dequantize == nullptr) refuse(Code::Unsupported, "this type can be loaded and saved, but not computed with");
  if (!is_real_float(x.dtype())) refuse(Code::DType, "x must have a real floating-point dtype");
  if (weights.shape.size() != 2) refuse(Code::Shape, "the weights must have two dimensions");
  if (x.rank() == 0 || x.shape().back() != weights.shape[1]) refuse(Code::Shape, "last dimensions differ");
}

}  // namespace

Tensor matmul_t(const Item& weights, const Tensor& x, bool is_shared) {
  const QuantType& type = check_quantized(weights);
  check_operands(weights, type, x);
  const Kernels& kernels = active_kernels();
  Dims shape = x.shape();
  shape.back() = weights.shape[0];
  Tensor result = empty_tensor(DType::Float32, shape, is_shared);
  const auto count = static_cast<size_t>(result.size());
  auto* const out = reinterpret_cast<float*>(result.data());
  if (count == 0 || x.size() == 0) {
    std::fill_n(out, count, 0.0f);
    return result;
  }

  const IntegerKernel* const kernel = kernels.find(type.name);
  const bool is_rounded_here = kernel == nullptr && rounds_x(type.name);
  const bool needs_copy = is_rounded_here || x.dtype() != DType::Float32 || !x.is_contiguous();
  const auto size = static_cast<size_t>(x.size());
  const Scratch<float> copy(needs_copy ? size : 0);
  if (needs_copy) cast_into(x, DType::Float32, reinterpret_cast<std::byte*>(copy.data()));
  if (is_rounded_here) round_in_place(copy.data(), size);

  const auto rows = static_cast<size_t>(weights.shape[0]);
  const auto length = static_cast<size_t>(weights.shape[1]);
  const Product product{{weights.find("data")->data(), rows, length / type.block_length * type.block_bytes},
                        {needs_copy ? copy.data() : reinterpret_cast<const float*>(x.data()), size / length, length},
                        out};
  kernel != nullptr ? multiply_integers(product, *kernel) : multiply_floats(product, type, kernels);
  return result;
}

}  // namespace tensorspan
