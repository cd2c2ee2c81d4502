#include "core/link/share.h"

#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "core/base/error.h"
#include "core/link/device_share.h"
#include "core/memory/born_shared.h"
#include "core/memory/pool.h"
#include "core/memory/result_sizes.h"
#include "core/memory/stats.h"
#include "core/tensor/copy.h"
#include "core/tensor/overlap.h"

namespace tensorspan {
namespace {

struct HostValue {
  Tensor* tensor;
  const std::byte* begin;
  const std::byte* end;
  /// Others may write to its block, so that block cannot be handed over.
  bool must_copy = false;
};

HostValue locate(Tensor& tensor) {
  const Extent extent = tensor.extent();
  return {&tensor, tensor.data() + extent.low, tensor.data() + extent.high};
}

void rebase(Tensor& tensor, StoragePtr storage, int64_t offset) {
  tensor = Tensor(std::move(storage), tensor.dtype(), tensor.shape(), tensor.strides(), offset);
}

/// Transposed and broadcast views are cheapest copied as they are. Gaps are not worth keeping, and PyTorch cannot
/// take a reversed one back.
bool keeps_layout(const HostValue& value) {
  const Tensor& tensor = *value.tensor;
  return static_cast<size_t>(value.end - value.begin) <= tensor.byte_length() && value.begin == tensor.data();
}

using CopyBytes = void* (*)(void* to, const void* from, size_t size);

void* copy_in_parallel(void* to, const void* from, size_t size) {
  const Dims shape{static_cast<int64_t>(size)};
  copy_strided(static_cast<const std::byte*>(from), DType::UInt8, shape, Dims{1}, static_cast<std::byte*>(to));
  return to;
}

/// Copies `[begin, end)`, which holds all of `group`, once.
void copy_together(std::span<const HostValue> group, const std::byte* begin, const std::byte* end,
                   CopyBytes copy_bytes) {
  // Views of different dtypes keep their alignment.
  const size_t lead = group.size() > 1 ? reinterpret_cast<uintptr_t>(begin) % Pool::kAlignment : 0;
  const auto size = static_cast<size_t>(end - begin);
  const StoragePtr copy = allocate(lead + size);
  copy_bytes(copy->data() + lead, begin, size);
  count_copy(size);
  for (const HostValue& value : group) {
    rebase(*value.tensor, copy, static_cast<int64_t>(lead) + (value.tensor->data() - begin));
  }
}

/// Gives `visit` each run of values that overlap, and where the run ends.
template <typename Visit>
void for_each_group(std::vector<HostValue>& values, Visit visit) {
  std::ranges::sort(values, {}, &HostValue::begin);
  for (auto first = values.begin(); first != values.end();) {
    auto last = first + 1;
    const std::byte* end = first->end;
    for (; last != values.end() && last->begin < end; ++last) end = std::max(end, last->end);
    visit(std::span<const HostValue>(first, last), end);
    first = last;
  }
}

/// Whether each of `group` is better copied by itself, without its gaps. Values that share an element never are.
bool is_compacted(std::span<const HostValue> group, const std::byte* end) {
  if (group.size() == 1) return !keeps_layout(group[0]);
  const std::span range(group[0].begin, end);
  std::vector<const Tensor*> tensors;
  size_t bytes = 0;
  for (const HostValue& value : group) {
    tensors.push_back(value.tensor);
    bytes += std::min(value.tensor->byte_length(), range.size());
  }
  return 2 * bytes < range.size() && !elements_overlap(tensors, range);
}

void compact_each(std::span<const HostValue> group) {
  for (const HostValue& value : group) *value.tensor = clone(*value.tensor);
}

size_t size_of_copies(std::vector<HostValue>& values) {
  size_t total = 0;
  for_each_group(values, [&](std::span<const HostValue> group, const std::byte* end) {
    if (is_compacted(group, end)) {
      for (const HostValue& value : group) total += value.tensor->byte_length();
    } else {
      total += static_cast<size_t>(end - group[0].begin);
    }
  });
  return total;
}

void deliver_values(std::vector<HostValue>& values, CopyBytes copy_bytes, result_sizes::SendObserver& observer) {
  for_each_group(values, [&](std::span<const HostValue> group, const std::byte* end) {
    if (is_compacted(group, end)) return compact_each(group);
    observer.note_value({group[0].begin, end});
    Block* const block = group[0].tensor->storage()->as_block();
    if (block == nullptr || group[0].must_copy || !born_shared::hand_over(*block)) {
      copy_together(group, group[0].begin, end, copy_bytes);
    }
  });
}

/// A block of another process's may be in use there, and one of a page or less is not worth a copy.
bool is_in_large_own_block(const Tensor& tensor) {
  const Block* block = tensor.storage()->as_block();
  return block != nullptr && block->size() > os::page_size() && block->segment()->is_own();
}

bool may_be_small_part(const Tensor& tensor) {
  return is_in_large_own_block(tensor) &&
         2 * std::min(tensor.byte_length(), tensor.extent().size()) < tensor.storage()->size();
}

/// `views` are all that refer to their block.
void copy_out_if_small(std::span<Tensor* const> views) {
  const size_t block_size = views[0]->storage()->size();
  std::vector<HostValue> values;
  for (Tensor* view : views) {
    if (view->size() == 0) {
      *view = Tensor::empty(view->dtype(), view->shape());
    } else {
      values.push_back(locate(*view));
    }
  }
  if (2 * size_of_copies(values) >= block_size) return;
  for_each_group(values, [](std::span<const HostValue> group, const std::byte* end) {
    if (is_compacted(group, end)) return compact_each(group);
    copy_together(group, group[0].begin, end, std::memcpy);
  });
}

}  // namespace

void copy_small_parts(std::vector<Tensor>& tensors) {
  if (std::ranges::none_of(tensors, may_be_small_part)) return;
  std::unordered_map<const Storage*, std::vector<Tensor*>> by_block;
  for (Tensor& tensor : tensors) {
    if (is_in_large_own_block(tensor)) by_block[tensor.storage().get()].push_back(&tensor);
  }
  for (const auto& [block, views] : by_block) {
    if (static_cast<size_t>(views[0]->storage().use_count()) != views.size()) continue;
    try {
      copy_out_if_small(views);
    } catch (const Error&) {
      // The views that were not copied are still right.
    }
  }
}

void share_all(std::vector<Tensor>& tensors) {
  result_sizes::SendObserver observer;
  std::vector<HostValue> values;
  bool has_devices = false;
  for (Tensor& tensor : tensors) {
    has_devices |= tensor.device() != kHost;
    if (tensor.device() != kHost || tensor.is_shared() || tensor.storage()->as_unchanged_file() != nullptr) continue;
    if (tensor.size() == 0) {
      tensor = Tensor::empty(tensor.dtype(), tensor.shape());
      continue;
    }
    const HostValue value = locate(tensor);
    BlockPtr block = find_block(value.begin, static_cast<size_t>(value.end - value.begin));
    if (!block || born_shared::is_private(*block)) values.push_back(value);
    // This pins the block and drops the array. If nothing else refers to that, its library now frees the block.
    if (block) rebase(tensor, block, tensor.data() - block->data());
  }
  deliver_values(values, std::memcpy, observer);
  copy_small_parts(tensors);
  if (has_devices) share_on_devices(tensors);
}

void isolate_all(std::vector<Tensor>& tensors, size_t limit) {
  result_sizes::SendObserver observer;
  std::vector<HostValue> values;
  for (Tensor& tensor : tensors) {
    if (tensor.device() != kHost) {
      fail(Code::Device, "A tensor on a GPU cannot cross to another machine. Copy it to the CPU first, with ",
           "toDevice(\"cpu\") in JavaScript or cpu() in PyTorch.");
    }
    if (tensor.size() == 0) continue;
    HostValue& value = values.emplace_back(locate(tensor));
    const auto size = static_cast<size_t>(value.end - value.begin);
    const BlockPtr block = tensor.is_shared() ? nullptr : find_block(value.begin, size);
    value.must_copy = !block || !born_shared::is_private(*block);
    if (block) rebase(tensor, block, tensor.data() - block->data());
  }
  const size_t total = size_of_copies(values);
  if (total > limit) fail(Code::TooLarge, "The tensors have ", total, " bytes, and there is room for ", limit, ".");
  // Nothing is on the wire until the copying is done, so the other cores are idle.
  deliver_values(values, copy_in_parallel, observer);
  copy_small_parts(tensors);
}

}  // namespace tensorspan
