#pragma once

#include "core/memory/block.h"
#include "core/memory/snapshot.h"
#include "core/os/identity.h"

// Keeps blocks from being reused after their loans have ended, for processes that have no link by which to release
// them.
namespace tensorspan {

/// Keeps a device block from being reused until `process` has ended, or for ever if that is 0. It is for a
/// process that got the block through a peer that has since died, and so has no way to release it. Thread-safe.
void retain_for_process(os::ProcessId process, StoragePtr block);

/// Keeps a block of this process's pool from being reused while any process claims it. Thread-safe.
void retain_while_claimed(BlockPtr block);

/// Keeps `pages` from being reused while the peer `borrower_id`, or a child that it forked, maps them. Thread-safe.
void retain_for_borrower(uint64_t borrower_id, const std::shared_ptr<SnapshotPages>& pages);

}  // namespace tensorspan
