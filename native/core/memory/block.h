#pragma once

#include <memory>
#include <vector>

#include "core/memory/segment.h"
#include "core/memory/storage.h"

namespace tensorspan {

class Block;
using BlockPtr = std::shared_ptr<Block>;

/// One allocation in a segment: the unit that processes lend each other.
class Block : public Storage, public std::enable_shared_from_this<Block> {
 public:
  /// A block of no bytes, which needs no segment.
  static BlockPtr empty();

  Block* as_block() override { return this; }
  /// Null for the empty block.
  const SegmentPtr& segment() const { return segment_; }
  size_t offset() const { return offset_; }

  /// Claims a peer's block on `claims`, once, until either of the two ends. Throws `Code::System`. Thread-safe.
  void claim(const std::shared_ptr<Claims>& claims);
  bool is_claimed_elsewhere() const { return is_range_claimed(*segment_, offset_, size()); }

  /// Makes a block and enters it in the index that `find_block` reads.
  template <typename Derived, typename... Arguments>
  static std::shared_ptr<Derived> make(Arguments&&... arguments) {
    auto block = std::make_shared<Derived>(std::forward<Arguments>(arguments)...);
    block->list();
    return block;
  }

  /// Enters the block in the index. A forked child's index starts empty.
  void list();

 protected:
  Block(SegmentPtr segment, size_t offset, size_t size);

  /// A subclass's destructor calls this first, and gives the bytes back only on true: in a forked child they are still
  /// the parent's.
  [[nodiscard]] bool unlist();

 private:
  SegmentPtr segment_;
  size_t offset_;
  std::vector<std::weak_ptr<Claims>> claims_;
  ForkDetector fork_detector_;
};

/// The live block, this process's or a peer's, that holds all of `[address, address + size)`, or null. Thread-safe.
BlockPtr find_block(const std::byte* address, size_t size);

/// Every live block, in address order. Thread-safe.
std::vector<BlockPtr> live_blocks();

}  // namespace tensorspan
