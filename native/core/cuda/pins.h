#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/memory/storage.h"

/// Ranges of this process's pool that the driver has pinned, so that a GPU copies them with no staging. Pinning is
/// slow, so a range stays pinned while the pool reuses it, until no copy has used it for a while. All is thread-safe.
///
/// The driver keeps the pages that it pinned, whatever is mapped there later. So the pool discards no pinned page, and
/// a peer's segment, whose pages the peer discards, is never pinned.
namespace tensorspan::cuda {

/// Nothing is pinned before this call.
void allow_pinning();

struct PinnedPiece {
  std::span<std::byte> bytes;
  /// Keeps the bytes pinned.
  std::shared_ptr<const void> hold;
};

/// `bytes`, which lie in `storage`, in the pieces that were pinned separately: one copy cannot span two. Empty when
/// they are better staged, or cannot be pinned.
std::vector<PinnedPiece> pin(int device, Storage& storage, std::span<std::byte> bytes);

/// Whether any of these bytes is pinned. This neither loads the driver nor waits for it.
bool is_pinned(std::span<const std::byte> bytes);

}  // namespace tensorspan::cuda
