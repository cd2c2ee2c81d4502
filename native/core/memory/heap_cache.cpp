#include "core/memory/heap_cache.h"

#include <cstdint>
#include <cstdlib>
#include <map>
#include <mutex>
#include <utility>

#include "core/base/process_local.h"
#include "core/memory/pool.h"
#include "core/memory/upkeep.h"

namespace tensorspan::heap_cache {
namespace {

constexpr size_t kSmallestCached = size_t{64} << 10;
/// A full cache refuses more. Evicting the oldest would never serve a loop that needs more than this.
constexpr size_t kMostCached = size_t{64} << 20;

struct Cache {
  struct Waiting {
    void* memory;
    uint8_t age = 0;
  };
  std::mutex mutex;
  std::multimap<size_t, Waiting> by_size;
  size_t bytes = 0;
  bool is_aging = false;
};

bool has_cached_size(size_t size) { return size >= kSmallestCached && size <= kMostCached; }

bool age_cache() {
  auto& cache = process_local<Cache>();
  const std::lock_guard lock(cache.mutex);
  for (auto entry = cache.by_size.begin(); entry != cache.by_size.end();) {
    if (++entry->second.age < Pool::kIdleTrims) {
      ++entry;
      continue;
    }
    std::free(entry->second.memory);
    cache.bytes -= entry->first;
    entry = cache.by_size.erase(entry);
  }
  return cache.is_aging = !cache.by_size.empty();
}

bool keep(void* memory, size_t size) noexcept {
  try {
    auto& cache = process_local<Cache>();
    const std::lock_guard lock(cache.mutex);
    if (cache.bytes + size > kMostCached) return false;
    // The newest of a size is taken first, so that any which a loop does not need grow old.
    cache.by_size.emplace_hint(cache.by_size.lower_bound(size), size, Cache::Waiting{memory});
    cache.bytes += size;
    if (!std::exchange(cache.is_aging, true)) schedule_upkeep(age_cache);
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

}  // namespace

void* take(size_t size, size_t alignment) noexcept {
  if (!has_cached_size(size)) return nullptr;
  auto& cache = process_local<Cache>();
  const std::lock_guard lock(cache.mutex);
  const auto entry = cache.by_size.lower_bound(size);
  if (entry == cache.by_size.end() || entry->first > size + size / 8) return nullptr;
  void* const memory = entry->second.memory;
  if (reinterpret_cast<uintptr_t>(memory) % alignment != 0) return nullptr;
  cache.bytes -= entry->first;
  cache.by_size.erase(entry);
  return memory;
}

void free(void* memory, size_t size) noexcept {
  if (!has_cached_size(size) || !keep(memory, size)) std::free(memory);
}

}  // namespace tensorspan::heap_cache
