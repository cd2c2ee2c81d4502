#include "core/memory/block.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "core/memory/counters.h"

namespace tensorspan {
namespace {

/// No reference to a block may be dropped under `mutex`, since the last one runs `unlist`.
struct Index {
  std::mutex mutex;
  std::map<const std::byte*, Block*> by_address;
};

/// Guards the `claims_` of every block.
struct Claiming {
  std::mutex mutex;
};

}  // namespace

Block::Block(SegmentPtr segment, size_t offset, size_t size)
    : Storage(segment ? segment->base() + offset : nullptr, size), segment_(std::move(segment)), offset_(offset) {
  counters().live_bytes += size;
}

BlockPtr Block::empty() {
  struct Empty : Block {
    Empty() : Block(nullptr, 0, 0) {}
  };
  return std::make_shared<Empty>();
}

void Block::list() {
  auto& index = process_local<Index>();
  const std::lock_guard lock(index.mutex);
  index.by_address[data()] = this;
}

void Block::claim(const std::shared_ptr<Claims>& claims) {
  const std::lock_guard lock(process_local<Claiming>().mutex);
  std::erase_if(claims_, [](const auto& entry) { return entry.expired(); });
  if (std::ranges::any_of(claims_, [&](const auto& entry) { return entry.lock() == claims; })) return;
  claims->add(*segment_, offset_, size());
  claims_.push_back(claims);
}

bool Block::unlist() {
  if (fork_detector_.inherited()) return false;
  counters().live_bytes -= size();
  bool is_claimed_here = false;
  for (const auto& entry : claims_) {
    const auto claims = entry.lock();
    if (claims) claims->remove(*segment_, offset_, size());
    is_claimed_here |= claims == segment_->claims();
  }
  if (is_claimed_here) discard_unclaimed_pages(segment_, offset_, size());
  auto& index = process_local<Index>();
  const std::lock_guard lock(index.mutex);
  // A peer may have lent the same bytes again while this block was waiting for the lock.
  const auto entry = index.by_address.find(data());
  if (entry != index.by_address.end() && entry->second == this) index.by_address.erase(entry);
  return true;
}

BlockPtr find_block(const std::byte* address, size_t size) {
  auto& index = process_local<Index>();
  const std::lock_guard lock(index.mutex);
  auto entry = index.by_address.upper_bound(address);
  if (entry == index.by_address.begin()) return nullptr;
  Block& block = *(--entry)->second;
  const size_t start = reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(block.data());
  if (start >= block.size() || size > block.size() - start) return nullptr;
  return block.weak_from_this().lock();
}

std::vector<BlockPtr> live_blocks() {
  std::vector<BlockPtr> blocks;
  auto& index = process_local<Index>();
  const std::lock_guard lock(index.mutex);
  blocks.reserve(index.by_address.size());
  for (const auto& entry : index.by_address) {
    if (BlockPtr block = entry.second->weak_from_this().lock()) blocks.push_back(std::move(block));
  }
  return blocks;
}

}  // namespace tensorspan
