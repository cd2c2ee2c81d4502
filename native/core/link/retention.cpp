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
  std::map<std::pair<uint64_t, SegmentPtr>, std::vector<StoragePtr>> by_borrower;
  std::set<BlockPtr> claimed;
};

bool release_unused() {
  auto& retained = process_local<RetainedBlocks>();
  const std::lock_guard lock(retained.mutex);
  std::erase_if(retained.by_process, [](const auto& entry) { return !os::may_be_running(entry.first); });
  std::erase_if(retained.by_borrower,
                [](const auto& entry) { return !is_claimed_by_borrower(entry.first.second->fd(), entry.first.first); });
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

Descriptor open_for_borrower(const Segment& segment, uint64_t borrower_id) {
  Descriptor file = reopen(segment.fd());
  if (!file) return file;
  claim_whole(file.get());
  claim_as_borrower(file.get(), borrower_id);
  return file;
}

void retain_for_borrower(uint64_t borrower_id, const std::shared_ptr<SnapshotPages>& pages) {
  if (!is_claimed_by_borrower(pages->segment()->fd(), borrower_id)) return;
  auto& retained = process_local<RetainedBlocks>();
  {
    const std::lock_guard lock(retained.mutex);
    retained.by_borrower[{borrower_id, pages->segment()}].push_back(pages);
  }
  schedule_upkeep(release_unused);
}

}  // namespace tensorspan
