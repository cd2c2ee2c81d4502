#include "core/compute/item_elements.h"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <numeric>

#include "core/cpu/threads.h"
#include "core/file/unread.h"
#include "core/memory/private.h"
#include "core/quant/quant.h"
#include "core/tensor/cast.h"
#include "core/tensor/converter.h"

namespace tensorspan::item_elements {
namespace {

constexpr size_t kRunBytes = size_t{16} << 20;

/// Gives how often each bit pattern occurs. For narrow types, this one pass is all the reading that is needed.
template <typename Bits>
std::vector<uint64_t> count_patterns(const Tensor& tensor, Task& task) {
  std::vector<uint64_t> counts(size_t{1} << 8 * sizeof(Bits));
  std::mutex mutex;
  scan(tensor, sizeof(Bits), [&](Bytes run) {
    const auto* patterns = reinterpret_cast<const Bits*>(run.data());
    split_work(run.size() / sizeof(Bits), size_t{1} << 20, [&](size_t begin, size_t end) {
      std::vector<uint32_t> share(counts.size());
      for (size_t at = begin; at < end; ++at) ++share[patterns[at]];
      const std::lock_guard lock(mutex);
      for (size_t pattern = 0; pattern < counts.size(); ++pattern) counts[pattern] += share[pattern];
    });
    task.advance(run.size());
  });
  return counts;
}

template <typename Bits>
Elements count_elements(const Tensor& tensor, Task& task) {
  const std::vector<uint64_t> counts = count_patterns<Bits>(tensor, task);
  std::vector<Bits> patterns(counts.size());
  std::iota(patterns.begin(), patterns.end(), Bits{0});
  std::vector<double> values(counts.size());
  Converter(tensor.dtype(), DType::Float64)(reinterpret_cast<const std::byte*>(patterns.data()), std::ssize(patterns),
                                            reinterpret_cast<std::byte*>(values.data()));
  Elements elements;
  for (size_t at = 0; at < counts.size(); ++at) elements.counted.emplace_back(values[at], counts[at]);
  return elements;
}

Elements dense_elements(const Tensor& tensor, Task& task) {
  const size_t item_size = info(tensor.dtype()).item_size;
  if (item_size == 1 && tensor.size() >= 1 << 12) return count_elements<uint8_t>(tensor, task);
  if (item_size == 2 && tensor.size() >= 1 << 20) return count_elements<uint16_t>(tensor, task);
  const bool has_pairs = is_complex(tensor.dtype());
  const Converter convert(tensor.dtype(), has_pairs ? DType::Complex128 : DType::Float64);
  const auto decode = [=](const std::byte* in, size_t count, double* out) {
    convert(in, static_cast<int64_t>(count), reinterpret_cast<std::byte*>(out));
    for (size_t at = 0; has_pairs && at < count; ++at) out[at] = std::hypot(out[2 * at], out[2 * at + 1]);
  };
  return {tensor, 1, item_size, decode, {}};
}

Elements quantized_elements(const Item& item) {
  const QuantType& type = check_quantized(item);
  if (type.dequantize == nullptr) fail(Code::Unsupported, "tensorspan cannot decode ", type.name, ".");
  const auto decode = [&type](const std::byte* blocks, size_t count, double* out) {
    float values[kBatch];
    type.dequantize(blocks, values, count);
    std::copy_n(values, count * type.block_length, out);
  };
  return {item.parts[0].tensor, type.block_length, type.block_bytes, decode, {}};
}

Elements float4_elements(const Item& item, Task& task) {
  static constexpr double kValues[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6};
  check_item(item);
  const Tensor& bytes = item.parts[0].tensor;
  const std::vector<uint64_t> counts = count_patterns<uint8_t>(bytes, task);
  Elements elements;
  for (const double value : kValues) elements.counted.emplace_back(value, 0);
  for (size_t byte = 0; byte < counts.size(); ++byte) {
    elements.counted[byte & 15].second += counts[byte];
    elements.counted[byte >> 4].second += counts[byte];
  }
  // An odd count leaves the last high nibble unused.
  if (element_count(item.shape, DType::UInt8) % 2 == 1) {
    --elements.counted[static_cast<size_t>(*fetch_run(bytes, bytes.extent().high - 1, 1).data() >> 4)].second;
  }
  return elements;
}

/// Gives the row-major position of each stored value.
std::vector<int64_t> positions_of(const Item& sparse) {
  const auto index = [](const Tensor& indices, int64_t row, int64_t at) {
    return reinterpret_cast<const int64_t*>(indices.data())[row * indices.strides()[0] + at * indices.strides().back()];
  };
  const int64_t count = sparse.find("values")->size();
  std::vector<int64_t> positions(static_cast<size_t>(count));
  if (const Tensor* coords = sparse.find("coords")) {
    for (int64_t dim = 0; dim < std::ssize(sparse.shape); ++dim) {
      for (int64_t at = 0; at < count; ++at)
        positions[at] = positions[at] * sparse.shape[dim] + index(*coords, dim, at);
    }
    return positions;
  }
  const Tensor& starts = *sparse.find("indptr");
  const Tensor& columns = *sparse.find("indices");
  for (int64_t row = 0, at = 0; row < sparse.shape[0]; ++row) {
    for (const int64_t end = std::min(index(starts, 0, row + 1), count); at < end; ++at) {
      positions[at] = row * sparse.shape[1] + index(columns, 0, at);
    }
  }
  return positions;
}

/// Gives the stored values, with those at one position summed.
Tensor distinct_values(const Item& sparse) {
  const Tensor& values = *sparse.find("values");
  const std::vector<int64_t> positions = positions_of(sparse);
  if (std::ranges::adjacent_find(positions, std::greater_equal{}) == positions.end()) return values;
  std::vector<size_t> order(positions.size());
  std::iota(order.begin(), order.end(), size_t{0});
  std::ranges::stable_sort(order, {}, [&](size_t at) { return positions[at]; });
  if (std::ranges::adjacent_find(order, {}, [&](size_t at) { return positions[at]; }) == order.end()) return values;

  const DType wide = is_complex(values.dtype()) ? DType::Complex128 : DType::Float64;
  const size_t width = info(wide).item_size / sizeof(double);
  std::vector<double> stored(order.size() * width);
  cast_into(values, wide, reinterpret_cast<std::byte*>(stored.data()));
  const StoragePtr storage = allocate_private(stored.size() * sizeof(double));
  auto* sums = reinterpret_cast<double*>(storage->data());
  size_t count = 0;
  for (size_t at = 0; at < order.size(); ++at) {
    if (at == 0 || positions[order[at]] != positions[order[at - 1]]) std::fill_n(sums + width * count++, width, 0.0);
    for (size_t part = 0; part < width; ++part) sums[width * (count - 1) + part] += stored[width * order[at] + part];
  }
  return cast({storage, wide, {static_cast<int64_t>(count)}, {1}, 0}, values.dtype());
}

}  // namespace

Elements elements_of(const Item& item, Task& task) {
  if (item.is_plain()) return dense_elements(item.parts.at(0).tensor, task);
  if (item.layout == layout::kQuantized) return quantized_elements(item);
  if (item.layout == layout::kDense && packed_bits(item.dtype) == 4) return float4_elements(item, task);
  if (!item.is_sparse()) {
    fail(Code::Unsupported, "tensorspan cannot decode ", item.layout == layout::kDense ? item.dtype : item.layout, ".");
  }
  const int64_t size = element_count(item.shape, DType::UInt8);
  const Tensor values = distinct_values(item);
  Elements elements = dense_elements(values, task);
  elements.counted.emplace_back(0, size - values.size());
  return elements;
}

void scan(const Tensor& tensor, size_t unit, const std::function<void(Bytes)>& sink) {
  for_each_run(tensor, kRunBytes / unit * unit, sink);
}

}  // namespace tensorspan::item_elements
