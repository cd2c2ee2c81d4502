#include "core/link/copied_tensors.h"

#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "core/base/error.h"
#include "core/link/share.h"

namespace tensorspan {
namespace {

/// The part of a storage that a message's tensors reach.
struct Range {
  StoragePtr storage;
  int64_t low;
  int64_t high;
  int64_t alignment;

  int64_t start() const { return low - low % alignment; }
};

int64_t take(std::span<const std::byte>& records) {
  int64_t value = 0;
  if (records.size() < sizeof value) fail(Code::Protocol, "It is cut short.");
  std::memcpy(&value, records.data(), sizeof value);
  records = records.subspan(sizeof value);
  return value;
}

size_t take_index(std::span<const std::byte>& records, size_t count, const char* what) {
  const int64_t index = take(records);
  if (index < 0 || static_cast<size_t>(index) >= count) fail(Code::Protocol, "Its ", what, " is ", index, ".");
  return static_cast<size_t>(index);
}

Tensor take_tensor(std::span<const Tensor> blocks, std::span<const std::byte>& records) {
  const size_t number = take_index(records, blocks.size() + 1, "block");
  const int64_t offset = take(records);
  const auto dtype = static_cast<DType>(take_index(records, dtypes().size(), "dtype"));
  Dims shape(take_index(records, kMaxRank + 1, "rank"));
  Dims strides(shape.size());
  for (int64_t& dim : shape) dim = take(records);
  for (int64_t& stride : strides) stride = take(records);
  if (element_count(shape, dtype) == 0) return Tensor::empty(dtype, std::move(shape));
  if (number == 0) fail(Code::Protocol, "It has elements but no block.");
  const Tensor& block = blocks[number - 1];
  Tensor view(block.storage(), dtype, std::move(shape), std::move(strides), offset);
  if (offset + view.extent().high > block.size()) fail(Code::Protocol, "It reaches outside its block.");
  return view;
}

}  // namespace

CopiedTensors pack_copied_tensors(std::vector<Tensor> tensors, size_t limit) {
  isolate_all(tensors, limit);
  std::vector<Range> ranges;
  std::unordered_map<const Storage*, size_t> numbers;
  for (const Tensor& tensor : tensors) {
    if (tensor.size() == 0) continue;
    const auto [entry, is_new] = numbers.try_emplace(tensor.storage().get(), ranges.size() + 1);
    if (is_new) ranges.push_back({tensor.storage(), tensor.offset(), 0, 1});
    Range& range = ranges[entry->second - 1];
    const Extent extent = tensor.extent();
    range.low = std::min(range.low, tensor.offset() + extent.low);
    range.high = std::max(range.high, tensor.offset() + extent.high);
    range.alignment = std::max(range.alignment, static_cast<int64_t>(alignment_of(tensor.dtype())));
  }

  CopiedTensors copies;
  for (const Range& range : ranges) {
    copies.blocks.emplace_back(range.storage, DType::UInt8, Dims{range.high - range.start()}, Dims{1}, range.start());
  }
  std::vector<int64_t>& out = copies.records;
  for (const Tensor& tensor : tensors) {
    const size_t number = tensor.size() == 0 ? 0 : numbers.at(tensor.storage().get());
    out.push_back(static_cast<int64_t>(number));
    out.push_back(number == 0 ? 0 : tensor.offset() - ranges[number - 1].start());
    out.push_back(static_cast<int64_t>(tensor.dtype()));
    out.push_back(static_cast<int64_t>(tensor.rank()));
    out.insert(out.end(), tensor.shape().begin(), tensor.shape().end());
    out.insert(out.end(), tensor.strides().begin(), tensor.strides().end());
  }
  return copies;
}

std::vector<Tensor> unpack_copied_tensors(std::span<const Tensor> blocks, std::span<const std::byte> records) {
  std::vector<Tensor> tensors;
  try {
    while (!records.empty()) tensors.push_back(take_tensor(blocks, records));
  } catch (const Error& error) {
    fail(Code::Protocol, "The record of tensor ", tensors.size(), " in a message is bad. ", error.what());
  }
  return tensors;
}

}  // namespace tensorspan
