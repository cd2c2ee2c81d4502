#include "core/checkpoint/convert/transform.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "core/compute/elementwise/promote.h"
#include "core/cpu/threads.h"
#include "core/file/unread.h"
#include "core/os/pages.h"
#include "core/quant/quant.h"
#include "core/tensor/cast.h"
#include "core/tensor/element_reader.h"
#include "core/tensor/private.h"

namespace tensorspan {
namespace {

/// A thread takes `kRun` elements at a time, and memory is freed after each `kCastSlab` elements. Both are whole
/// blocks.
constexpr size_t kRun = size_t{1} << 14;
constexpr size_t kCastSlab = size_t{1} << 22;

/// Whether the tensor would be contiguous with its dims in another order.
bool is_permuted(const Tensor& tensor) {
  std::vector<std::pair<int64_t, int64_t>> dims;
  for (size_t dim = 0; dim < tensor.rank(); ++dim) {
    if (tensor.shape()[dim] > 1) dims.emplace_back(tensor.strides()[dim], tensor.shape()[dim]);
  }
  std::ranges::sort(dims);
  int64_t expected = 1;
  return std::ranges::all_of(dims,
                             [&](auto dim) { return dim.first == std::exchange(expected, expected * dim.second); });
}

/// The largest power of two that `dtype` holds with either sign. Only values above it need a closer look.
double safe_magnitude(DType dtype) {
  double value = dtype == DType::Float64 ? 0x1p1023 : 0x1p127;
  while (find_out_of_range(std::array{value, -value}, dtype)) value /= 2;
  return value;
}

/// The largest magnitude that becomes zero in `dtype`, which is half the smallest that it holds.
double vanishing_magnitude(DType dtype) {
  const Converter convert(DType::Float64, dtype);
  const auto vanishes = [&](int exponent) {
    const double value = std::ldexp(1.0, exponent);
    uint64_t bits = 0;
    convert(reinterpret_cast<const std::byte*>(&value), 1, reinterpret_cast<std::byte*>(&bits));
    return bits == 0;
  };
  if (dtype == DType::Float64) return 0;
  int lost = -256;
  for (int step = 128; step > 0; step /= 2) lost += vanishes(lost + step) ? step : 0;
  return std::ldexp(1.0, lost);
}

/// Whether each value is zero, NaN, or of a magnitude above `least` and at most `most`.
template <typename Number>
bool is_between(std::span<const Number> values, double least, double most) {
  const auto low = static_cast<Number>(least);
  const auto high = static_cast<Number>(std::min<double>(most, std::numeric_limits<Number>::max()));
  unsigned outside = 0;
  for (const Number value : values) outside |= (std::fabs(value) > high) | ((std::fabs(value) <= low) & (value != 0));
  return outside == 0;
}

/// NaN is within no limit.
bool is_within(std::span<const float> values, float limit) {
  unsigned outside = 0;
  for (const float value : values) outside |= !(std::fabs(value) <= limit);
  return outside == 0;
}

/// Reads a float tensor, or the blocks of a quantized one, as runs of `Number`, which holds each value exactly.
template <typename Number>
class Values {
 public:
  Values(const Tensor& data, const QuantType* blocks) : data_(data), blocks_(blocks) {
    if (blocks == nullptr && !is_unread(data)) reader_.emplace(data, kDType);
  }

  static constexpr DType kDType = std::is_same_v<Number, float> ? DType::Float32 : DType::Float64;

  /// Calls `work(begin, values)` on several threads.
  template <typename Work>
  void consume(size_t count, Task& task, Work&& work) const {
    const bool is_ours = !is_unread(data_) && data_.is_contiguous() && data_.storage().use_count() == 1;
    for (size_t slab = 0; slab < count; slab += kCastSlab) {
      task.advance();
      const size_t length = std::min(kCastSlab, count - slab);
      const Tensor fetched = is_unread(data_) ? fetch_slab(slab, length) : data_;
      const Values source(fetched, blocks_);
      const size_t first = is_unread(data_) ? 0 : slab;
      split_work(length, kRun, [&](size_t begin, size_t end) {
        const auto values = std::make_unique_for_overwrite<Number[]>(end - begin);
        source.read(first + begin, end - begin, values.get());
        work(slab + begin, std::span<const Number>(values.get(), end - begin));
      });
      if (is_ours && count > kCastSlab) os::drop_pages({address_of(slab), address_of(slab + length)});
    }
  }

 private:
  /// How many elements of `data_` come before `element`. Where `data_` has blocks, its elements are bytes.
  int64_t stored_before(size_t element) const {
    return static_cast<int64_t>(blocks_ ? element / blocks_->block_length * blocks_->block_bytes : element);
  }

  const std::byte* address_of(size_t element) const {
    return data_.data() + static_cast<size_t>(stored_before(element)) * info(data_.dtype()).item_size;
  }

  Tensor fetch_slab(size_t begin, size_t count) const {
    return fetch_run(data_, stored_before(begin), stored_before(count));
  }

  void read(size_t begin, size_t count, Number* out) const {
    if constexpr (std::is_same_v<Number, float>) {
      if (blocks_) return blocks_->dequantize(address_of(begin), out, count / blocks_->block_length);
    }
    reader_->read(static_cast<int64_t>(begin), static_cast<int64_t>(count), reinterpret_cast<std::byte*>(out));
  }

  const Tensor& data_;
  const QuantType* blocks_;
  std::optional<ElementReader> reader_;
};

template <typename Number>
void cast_values(const Values<Number>& source, const Tensor& out, Losses& losses, Task& task) {
  const DType dtype = out.dtype();
  const Converter convert(Values<Number>::kDType, dtype);
  const double limit = safe_magnitude(dtype);
  const double least = vanishing_magnitude(dtype);
  source.consume(static_cast<size_t>(out.size()), task, [&](size_t begin, std::span<const Number> values) {
    std::byte* const target = out.data() + begin * info(dtype).item_size;
    if (dtype == Values<Number>::kDType) return void(std::ranges::copy(std::as_bytes(values), target));
    convert(std::as_bytes(values).data(), static_cast<int64_t>(values.size()), target);
    // Once one value has underflowed, the others need no closer look for that.
    if (is_between(values, losses.has_underflow.load(std::memory_order_relaxed) ? 0 : least, limit)) return;
    for (const double value : values) {
      if (value != 0 && std::fabs(value) <= least) losses.has_underflow.store(true, std::memory_order_relaxed);
      if (std::fabs(value) <= limit || !find_out_of_range({&value, 1}, dtype)) continue;
      if (!losses.allows_overflow) {
        fail(Code::DType, "it has the value ", value, ", which ", info(dtype).name,
             " cannot hold. Choose a wider type, or accept that with the option allow_overflow.");
      }
      losses.has_overflow.store(true, std::memory_order_relaxed);
    }
  });
}

Tensor cast_data(Tensor data, const QuantType* blocks, const Dims& shape, DType dtype, Losses& losses, Task& task) {
  Tensor out = private_tensor(dtype, shape);
  if (out.size() == 0) return out;
  Dims strides = out.strides();
  // A transpose is cast as it lies, so that it too is read from front to back. The writer puts it in order.
  if (!blocks && !data.is_contiguous() && is_permuted(data)) {
    strides = data.strides();
    data = Tensor(data.storage(), data.dtype(), {data.size()}, {1}, data.offset());
  }
  if (data.dtype() == DType::Float64) {
    cast_values(Values<double>(data, blocks), out, losses, task);
  } else {
    cast_values(Values<float>(data, blocks), out, losses, task);
  }
  return {out.storage(), dtype, shape, std::move(strides), 0};
}

Tensor quantize_data(const Tensor& data, const QuantType* blocks, const Dims& shape, const QuantType& type,
                     Task& task) {
  const Tensor out = private_tensor(DType::UInt8, packed_shape(type, shape));
  const auto count = static_cast<size_t>(element_count(shape, DType::UInt8));
  Values<float>(data, blocks).consume(count, task, [&](size_t begin, std::span<const float> values) {
    if (!is_within(values, type.largest)) {
      const float value = *std::ranges::find_if(values, [&](float each) { return !(std::fabs(each) <= type.largest); });
      fail(Code::DType, "it has the value ", value, ", and ", type.name, " holds magnitudes up to ", type.largest, ".");
    }
    type.quantize(values.data(), out.data() + begin / type.block_length * type.block_bytes,
                  values.size() / type.block_length);
  });
  return out;
}

/// The reason why a float tensor cannot be quantized to `type`, or empty if it can.
std::string why_not_quantized(const Description& item, const QuantType& type) {
  if (item.is_sparse()) return "they are sparse";
  if (item.shape.size() < 2) return "they have fewer than 2 dims";
  if (std::ranges::count(item.shape, 0) > 0) return "they are empty";
  if (static_cast<size_t>(item.shape.back()) % type.block_length == 0) return {};
  return "their last dim is no multiple of " + std::to_string(type.block_length);
}

}  // namespace

bool is_castable(DType dtype) {
  return elementwise::category_of(dtype) == elementwise::Category::Float && dtype != DType::Float8E8M0FNU;
}

Description Change::apply(Description item) const {
  if (drops_attributes) item.attributes = {};
  if (kind == Kind::None) return item;
  item.dtype = kind == Kind::Quantize ? blocks->name : info(dtype).name;
  if (kind != Kind::Cast) item.layout = kind == Kind::Quantize ? layout::kQuantized : layout::kDense;
  return item;
}

Change choose_change(const std::string& name, const Description& item, const ConvertOptions& options, Notes& notes) {
  if (item.is_text() || (!options.dtype && !options.quantize && !options.dequantize)) return {};
  const bool is_quantized = item.layout == layout::kQuantized;
  const std::optional<DType> dtype = item.is_plain() || item.is_sparse() ? find_dtype(item.dtype) : std::nullopt;
  if (is_quantized) {
    if (options.quantize && options.quantize->name == item.dtype) return {};
    if (!options.dequantize) {
      notes.add("unchanged", "Quantized tensors stay as they are without the option dequantize", name);
      return {};
    }
  } else if (!dtype || !is_castable(*dtype)) {
    const bool is_integer = dtype && elementwise::category_of(*dtype) < elementwise::Category::Float;
    if (!is_integer) notes.add("unchanged", "Complex, packed and raw tensors and scales stay as they are", name);
    return {};
  }
  if (options.quantize) {
    const std::string reason = why_not_quantized(item, *options.quantize);
    if (reason.empty()) return {.kind = Change::Kind::Quantize, .blocks = options.quantize};
    notes.add("not-quantized", "Not quantized, since " + reason, name);
  }
  if (is_quantized) return {.kind = Change::Kind::Dequantize, .dtype = options.dtype.value_or(DType::Float32)};
  if (!options.dtype || info(*options.dtype).name == item.dtype) return {};
  return {.kind = Change::Kind::Cast, .dtype = *options.dtype};
}

Item transform(Item item, const Change& change, Losses& losses, Task& task) {
  if (change.kind != Change::Kind::None) {
    const QuantType* blocks = item.layout == layout::kQuantized ? &check_quantized(item) : nullptr;
    Tensor& data = std::ranges::find(item.parts, item.is_sparse() ? "values" : "data", &Item::Part::role)->tensor;
    const Dims shape = blocks ? item.shape : data.shape();
    data = change.kind == Change::Kind::Quantize
               ? quantize_data(data, blocks, shape, *change.blocks, task)
               : cast_data(std::move(data), blocks, shape, change.dtype, losses, task);
  }
  static_cast<Description&>(item) = change.apply(item);
  return item;
}

}  // namespace tensorspan
