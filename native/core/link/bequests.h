#pragma once

#include <sys/types.h>

#include "core/memory/storage.h"

namespace tensorspan {

/// Keeps `block` from being reused until the process `pid` has ended, or for ever if that is 0. It is for a process
/// that got the block through a peer that has since died, and so has no way to release it. Thread-safe.
void hold_for_process(pid_t pid, StoragePtr block);

/// Marks a segment's file as one whose maker has lent from it to an independent peer, so that the maker's host does not
/// know all who use its pages. The mark is the sticky bit, which every process sees at once, however the maker ends.
void mark_served(int segment_fd);
bool is_served(int segment_fd);

}  // namespace tensorspan
