#include "core/link/bequests.h"

#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <map>
#include <mutex>
#include <set>

#include "core/base/process_local.h"
#include "core/memory/upkeep.h"

namespace tensorspan {
namespace {

struct Bequests {
  std::mutex mutex;
  std::map<pid_t, std::set<StoragePtr>> by_heir;
  std::map<std::pair<uint64_t, SegmentPtr>, std::vector<StoragePtr>> by_borrower;
  std::set<BlockPtr> claimed;
};

bool release_ended_heirs() {
  auto& bequests = process_local<Bequests>();
  const std::lock_guard lock(bequests.mutex);
  std::erase_if(bequests.by_heir, [](const auto& entry) { return kill(entry.first, 0) != 0 && errno == ESRCH; });
  std::erase_if(bequests.by_borrower,
                [](const auto& entry) { return !is_claimed_by_borrower(entry.first.second->fd(), entry.first.first); });
  std::erase_if(bequests.claimed, [](const BlockPtr& block) { return !block->is_claimed_elsewhere(); });
  return !bequests.by_heir.empty() || !bequests.by_borrower.empty() || !bequests.claimed.empty();
}

}  // namespace

void hold_for_process(pid_t pid, StoragePtr block) {
  if (pid == getpid()) return;
  auto& bequests = process_local<Bequests>();
  {
    const std::lock_guard lock(bequests.mutex);
    bequests.by_heir[pid].insert(std::move(block));
  }
  schedule_upkeep(release_ended_heirs);
}

void hold_while_claimed(BlockPtr block) {
  auto& bequests = process_local<Bequests>();
  {
    const std::lock_guard lock(bequests.mutex);
    bequests.claimed.insert(std::move(block));
  }
  schedule_upkeep(release_ended_heirs);
}

Descriptor open_for_borrower(const Segment& segment, uint64_t borrower_id) {
  Descriptor file = reopen(segment.fd());
  if (!file) return file;
  claim_whole(file.get());
  claim_as_borrower(file.get(), borrower_id);
  return file;
}

void hold_for_borrower(uint64_t borrower_id, const std::shared_ptr<SnapshotPages>& pages) {
  if (!is_claimed_by_borrower(pages->segment()->fd(), borrower_id)) return;
  auto& bequests = process_local<Bequests>();
  {
    const std::lock_guard lock(bequests.mutex);
    bequests.by_borrower[{borrower_id, pages->segment()}].push_back(pages);
  }
  schedule_upkeep(release_ended_heirs);
}

}  // namespace tensorspan
