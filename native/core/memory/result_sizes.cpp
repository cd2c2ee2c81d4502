#include "core/memory/result_sizes.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "core/memory/pool.h"

namespace tensorspan::result_sizes {
namespace {

/// An expression's temporaries have the size of its result, and a few are alive when the result is allocated.
constexpr size_t kTemporaries = 4;
/// A size is forgotten after this many messages whose results had only other sizes.
constexpr uint64_t kMessagesRemembered = 64;

struct Entry {
  size_t size = 0;
  uint64_t last_message = 0;
  size_t allowed = 0;
  size_t left = 0;
};

struct History {
  std::array<Entry, 32> entries;
  uint64_t messages = 0;
  SendObserver* observer = nullptr;

  /// Sizes match within a quarter, since batches vary in length.
  Entry* find(size_t size) {
    const auto entry = std::ranges::find_if(entries, [&](const Entry& each) {
      const auto [smaller, larger] = std::minmax(each.size, size);
      return larger - smaller <= smaller / 4 && messages - each.last_message <= kMessagesRemembered;
    });
    return entry == entries.end() ? nullptr : &*entry;
  }

  void learn(size_t size) {
    Entry* entry = find(size);
    if (entry == nullptr) {
      entry = &*std::ranges::min_element(entries, {}, &Entry::last_message);
      *entry = {.size = size};
    }
    if (std::exchange(entry->last_message, messages) != messages) entry->allowed = kTemporaries;
    entry->left = ++entry->allowed;
  }
};

thread_local History history;

}  // namespace

bool admit(size_t size) noexcept {
  Entry* const entry = history.find(size);
  if (entry == nullptr || entry->left == 0) return false;
  --entry->left;
  return true;
}

void readmit(size_t size) noexcept {
  if (Entry* const entry = history.find(size)) entry->left = std::min(entry->left + 1, entry->allowed);
}

SendObserver::SendObserver() : outer_(std::exchange(history.observer, this)) {}

SendObserver::~SendObserver() {
  history.observer = outer_;
  if (!freed_.empty()) ++history.messages;
  for (const std::span<const std::byte> allocation : freed_) {
    auto value = std::ranges::lower_bound(values_, allocation.data(), {}, &std::span<const std::byte>::data);
    size_t sent = 0;
    for (; value != values_.end() && value->data() < allocation.data() + allocation.size(); ++value) {
      sent += value->size();
    }
    if (2 * sent >= allocation.size()) history.learn(allocation.size());
  }
}

SendObserver* SendObserver::current() noexcept { return history.observer; }

void SendObserver::note_freed(const void* pointer, size_t size) noexcept {
  try {
    if (size >= Pool::kChunk) freed_.emplace_back(static_cast<const std::byte*>(pointer), size);
  } catch (const std::bad_alloc&) {
    // The next result of this size is copied too.
  }
}

}  // namespace tensorspan::result_sizes
