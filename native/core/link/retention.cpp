#include "core/link/retention.h"

#include <map>
#include <mutex>
#include <set>

#include "core/base/process_local.h"
#include "core/memory/upkeep.h"
#include "core/os/processes.h"

namespace tensorspan {
namespace {

struct RetainedBlocks {
  std::mutex mutex;
  std::map<os::ProcessId, std::set<StoragePtr>> by_process;
  std::multimap<uint64_t, std::shared_ptr<SnapshotPages>> by_borrower;
  std::set<BlockPtr> claimed;
};

bool release_unused() {
  auto& retained = process_local<RetainedBlocks>();
  const std::lock_guard lock(retained.mutex);
  std::erase_if(retained.by_process, [](const auto& entry) { return !os::may_be_running(entry.first); });
  std::erase_if(retained.by_borrower, [](const auto& entry) { return !entry.second->is_mapped_by(entry.first); });
  std::erase_if(retained.claimed, [](const BlockPtr& block) { return !block->is_claimed_elsewhere(); });
  return !retained.by_process.empty() || !retained.by_borrower.empty() || !retained.claimed.empty();
}

}  // namespace

void retain_for_process(os::ProcessId process, StoragePtr block) {
  if (process == os::process_id()) return;
  auto& retained = process_local<RetainedBlocks>();
  {
    const std::lock_guard lock(retained.mutex);
    retained.by_process[process].insert(std::move(block));
  }
  schedule_upkeep(release_unused);
}

void retain_while_claimed(BlockPtr block) {
  auto& retained = process_local<RetainedBlocks>();
  {
    const std::lock_guard lock(retained.mutex);
    retained.claimed.insert(std::move(block));
  }
  schedule_upkeep(release_unused);
}

void retain_for_borrower(uint64_t borrower_id, const std::shared_ptr<SnapshotPages>& pages) {
  if (!pages->is_mapped_by(borrower_id)) return;
  auto& retained = process_local<RetainedBlocks>();
  {
    const std::lock_guard lock(retained.mutex);
    retained.by_borrower.emplace(borrower_id, pages);
  }
  schedule_upkeep(release_unused);
}

}  // namespace tensorspan
