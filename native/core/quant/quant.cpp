#include "core/quant/quant.h"

#include <vector>

#include "core/base/error.h"
#include "core/cpu/threads.h"
#include "core/quant/codec/codec.h"
#include "core/tensor/cast.h"
#include "core/tensor/label.h"
#include "core/tensor/private.h"

namespace tensorspan {
namespace {

/// These are the elements that a thread takes at a time. As floats they fit its cache, and they are whole blocks of any
/// type.
constexpr size_t kRun = size_t{1} << 15;

/// Converts the elements from `begin` to `end`, in row-major order, to float32.
void read_floats(const Tensor& source, size_t begin, size_t end, float* out) {
  const Dims& shape = source.shape();
  const Dims steps = contiguous_strides(shape);
  const auto item_size = static_cast<int64_t>(info(source.dtype()).item_size);
  for (auto at = static_cast<int64_t>(begin), stop = static_cast<int64_t>(end); at < stop;) {
    // This finds the largest slab that starts here: some positions of one dim, with all of those after it.
    size_t dim = 0;
    while (at % steps[dim] != 0 || steps[dim] > stop - at) ++dim;
    int64_t offset = source.offset();
    for (size_t i = 0; i <= dim; ++i) offset += at / steps[i] % shape[i] * source.strides()[i] * item_size;
    const auto skipped = static_cast<ptrdiff_t>(dim);
    Dims slab(shape.begin() + skipped, shape.end());
    slab[0] = std::min(shape[dim] - at / steps[dim] % shape[dim], (stop - at) / steps[dim]);
    const Tensor view(source.storage(), source.dtype(), std::move(slab),
                      Dims(source.strides().begin() + skipped, source.strides().end()), offset);
    cast_into(view, DType::Float32, reinterpret_cast<std::byte*>(out));
    out += view.size();
    at += view.size();
  }
}

/// Throws a message fragment for the first element that `type` cannot hold. Which thread met one first must not matter.
void refuse_first_unfit(const Tensor& source, const QuantType& type) {
  const auto size = static_cast<size_t>(source.size());
  std::vector<float> values(kRun);
  for (size_t begin = 0; begin < size; begin += kRun) {
    const size_t count = std::min(kRun, size - begin);
    read_floats(source, begin, begin + count, values.data());
    for (size_t i = 0; i < count; ++i) {
      if (std::fabs(values[i]) <= type.largest) continue;
      Dims index = contiguous_strides(source.shape());
      for (size_t dim = 0; dim < index.size(); ++dim) {
        index[dim] = static_cast<int64_t>(begin + i) / index[dim] % source.shape()[dim];
      }
      const std::string value = std::isnan(values[i]) ? "NaN" : (std::ostringstream() << values[i]).str();
      fail(Code::InvalidArgument, "its element ", to_string(index), " is ", value, ", and ", type.name,
           " holds magnitudes up to ", type.largest, ".");
    }
  }
  fail(Code::InvalidArgument, "it was written to meanwhile.");
}

const QuantType& require_quantizer(std::string_view name) {
  const QuantType* type = find_quant_type(name);
  if (type != nullptr && type->quantize != nullptr) return *type;
  std::string names;
  for (const QuantType& each : quant_types()) {
    if (each.quantize != nullptr) names.append(names.empty() ? "" : ", ").append(each.name);
  }
  fail(type != nullptr ? Code::Unsupported : Code::DType, "Cannot quantize to ", quote(name), ". The types are ", names,
       ".");
}

Tensor pack_blocks(const Tensor& source, const QuantType& type, bool is_shared, Task* task) {
  if (info(source.dtype()).name.find("float") == std::string_view::npos) {
    fail(Code::DType, "its elements are not real floats. Convert it to float32 first.");
  }
  const Tensor blocks = empty_tensor(DType::UInt8, packed_shape(type, source.shape()), is_shared);
  const bool is_direct = source.dtype() == DType::Float32 && source.is_contiguous();
  const auto is_within = quant::active_codecs().is_within;
  std::atomic<bool> has_unfit{false};
  if (task != nullptr) task->total_bytes += static_cast<size_t>(source.size()) * sizeof(float);
  split_work(static_cast<size_t>(source.size()), kRun, [&](size_t begin, size_t end) {
    if (has_unfit) return;
    const auto converted = is_direct ? nullptr : std::make_unique_for_overwrite<float[]>(end - begin);
    if (!is_direct) read_floats(source, begin, end, converted.get());
    const float* values = is_direct ? reinterpret_cast<const float*>(source.data()) + begin : converted.get();
    if (type.largest != 0 && !is_within(values, end - begin, type.largest)) {
      has_unfit = true;
      return;
    }
    type.quantize(values, blocks.data() + begin / type.block_length * type.block_bytes,
                  (end - begin) / type.block_length);
    if (task != nullptr) task->advance((end - begin) * sizeof(float));
  });
  if (has_unfit) refuse_first_unfit(source, type);
  return blocks;
}

const QuantType& require_dequantizer(const Item& item) {
  const QuantType& type = check_quantized(item);
  if (type.dequantize != nullptr) return type;
  fail(Code::Unsupported, "Cannot dequantize ", type.name, to_string(item.shape), ": ", type.name,
       " is only loaded, saved and passed on.");
}

std::vector<int64_t> read_rows(const Item& item, const Tensor& indices) {
  const std::string label = item.dtype + to_string(item.shape);
  if (item.shape.size() < 2) fail(Code::Shape, "Cannot take rows of ", label, ": it needs two dims or more.");
  if (info(indices.dtype()).name.find("int") == std::string_view::npos) {
    fail(Code::DType, "Cannot take rows of ", label, ": the indices are ", dtype_and_shape(indices), ", not integers.");
  }
  std::vector<int64_t> rows(static_cast<size_t>(indices.size()));
  if (!rows.empty()) cast_into(indices, DType::Int64, reinterpret_cast<std::byte*>(rows.data()));
  for (int64_t& row : rows) {
    const bool has_wrapped = row < 0 && indices.dtype() == DType::UInt64;
    if (has_wrapped || row < -item.shape[0] || row >= item.shape[0]) {
      fail(Code::Shape, "Cannot take rows of ", label, ": the index ",
           has_wrapped ? std::to_string(static_cast<uint64_t>(row)) : std::to_string(row), " is out of range.");
    }
    if (row < 0) row += item.shape[0];
  }
  return rows;
}

}  // namespace

Item quantize(const Tensor& source, std::string_view type, bool is_shared, Task* task) {
  const QuantType& found = require_quantizer(type);
  Item item;
  item.layout = layout::kQuantized;
  item.dtype = found.name;
  item.shape = source.shape();
  try {
    item.parts.push_back({"data", pack_blocks(source, found, is_shared, task), {}});
  } catch (const Error& error) {
    if (error.code() != Code::Shape && error.code() != Code::DType && error.code() != Code::InvalidArgument) throw;
    fail(error.code(), "Cannot quantize ", dtype_and_shape(source), ": ", error.what());
  }
  return item;
}

Tensor dequantize(const Item& item, bool is_shared, Task* task) {
  const QuantType& type = require_dequantizer(item);
  const Tensor result = empty_tensor(DType::Float32, item.shape, is_shared);
  const std::byte* blocks = item.find("data")->data();
  if (task != nullptr) task->total_bytes += result.byte_length();
  split_work(static_cast<size_t>(result.size()), kRun, [&](size_t begin, size_t end) {
    type.dequantize(blocks + begin / type.block_length * type.block_bytes,
                    reinterpret_cast<float*>(result.data()) + begin, (end - begin) / type.block_length);
    if (task != nullptr) task->advance((end - begin) * sizeof(float));
  });
  return result;
}

Tensor dequantize_rows(const Item& item, const Tensor& indices, bool is_shared) {
  const QuantType& type = require_dequantizer(item);
  const std::vector<int64_t> rows = read_rows(item, indices);
  Dims shape = indices.shape();
  shape.insert(shape.end(), item.shape.begin() + 1, item.shape.end());
  const Tensor result = empty_tensor(DType::Float32, shape, is_shared);
  if (result.size() == 0) return result;
  const size_t length = static_cast<size_t>(result.size()) / rows.size(), count = length / type.block_length;
  const std::byte* blocks = item.find("data")->data();
  split_work(rows.size(), kRun / length, [&](size_t begin, size_t end) {
    for (size_t at = begin; at < end; ++at) {
      type.dequantize(blocks + static_cast<size_t>(rows[at]) * count * type.block_bytes,
                      reinterpret_cast<float*>(result.data()) + at * length, count);
    }
  });
  return result;
}

}  // namespace tensorspan
