#include "core/memory/recycled.h"

#include <map>
#include <mutex>

#include "core/base/process_local.h"
#include "core/memory/pool.h"
#include "core/memory/private.h"
#include "core/memory/upkeep.h"
#include "core/os/pages.h"

namespace tensorspan {
namespace {

/// `malloc` reuses smaller blocks by itself.
constexpr size_t kSmallestRecycled = size_t{256} << 10;

struct Recycler {
  struct Waiting {
    StoragePtr block;
    uint8_t age = 0;
  };
  std::mutex mutex;
  std::multimap<size_t, Waiting> by_size;
};

bool age_recycled() {
  auto& recycler = process_local<Recycler>();
  const std::lock_guard lock(recycler.mutex);
  for (auto& [size, waiting] : recycler.by_size) ++waiting.age;
  std::erase_if(recycler.by_size, [](const auto& entry) { return entry.second.age >= Pool::kIdleTrims; });
  return !recycler.by_size.empty();
}

class RecycledStorage final : public Storage {
 public:
  explicit RecycledStorage(StoragePtr block) : Storage(block->data(), block->size()), block_(std::move(block)) {}
  ~RecycledStorage() override {
    os::offer_pages({data(), size()});
    auto& recycler = process_local<Recycler>();
    {
      const std::lock_guard lock(recycler.mutex);
      recycler.by_size.emplace(size(), Recycler::Waiting{std::move(block_)});
    }
    schedule_upkeep(age_recycled);
  }

 private:
  StoragePtr block_;
};

/// Null when none of that size waits.
StoragePtr take_recycled(size_t size) {
  auto& recycler = process_local<Recycler>();
  const std::lock_guard lock(recycler.mutex);
  auto& waiting = recycler.by_size;
  if (const auto found = waiting.find(size); found != waiting.end()) return waiting.extract(found).mapped().block;
  for (size_t freed = 0; freed < size && !waiting.empty();) freed += waiting.extract(std::prev(waiting.end())).key();
  return nullptr;
}

}  // namespace

StoragePtr allocate_recycled(size_t size) {
  if (size < kSmallestRecycled) return allocate_private(size);
  StoragePtr block = take_recycled(size);
  return std::make_shared<RecycledStorage>(block ? std::move(block) : allocate_private(size));
}

void free_recycled() {
  auto& recycler = process_local<Recycler>();
  const std::lock_guard lock(recycler.mutex);
  recycler.by_size.clear();
}

}  // namespace tensorspan
