#pragma once

#include <vector>

#include "core/memory/block.h"

// A pipe loan lends blocks to a process that has no link to this one: a forked child, or one that `multiprocessing`
// sends a tensor to. The borrower keeps the write end of a pipe open. The lender holds the blocks until every copy of
// that end is closed, which happens however a borrower ends. All of these functions are thread-safe.
namespace tensorspan {

/// The descriptors that a forked child keeps open for as long as it lives, and that its parent closes.
struct ChildsDescriptors {
  Descriptor write_end;
  /// These claim the blocks that other processes made, which matters if the parent ends before the child.
  std::vector<Descriptor> claims;
};

/// `blocks` are in address order, here and below. With no descriptor to spare, this says so on stderr and holds them
/// for ever.
ChildsDescriptors lend_to_forked_child(std::vector<BlockPtr> blocks);

/// Takes over what a parent lent to this forked child, which has no second thread yet.
void inherit_blocks(std::vector<BlockPtr> blocks, ChildsDescriptors descriptors);

/// What the last `inherit_blocks` took over. This process holds those blocks until it ends.
std::vector<BlockPtr> inherited_blocks();

/// The block, inherited or not, that holds all of `[address, address + size)` and that other processes may see, or
/// null.
BlockPtr find_shared_block(const std::byte* address, size_t size);

/// Lends a block from `find_shared_block`, and returns the write end. Throws `Code::System` when no descriptor is left.
Descriptor lend_by_pipe(const BlockPtr& block);

/// A descriptor of the block's segment to send with the write end. It claims the block, since the lender may end first.
/// Throws `Code::System` when no descriptor is left.
Descriptor open_with_claim(const Block& block);

/// The block that another process lent with `write_end`. Throws `Code::InvalidArgument` if it is outside `segment`.
BlockPtr borrow_by_pipe(const SegmentPtr& segment, size_t offset, size_t size, Descriptor write_end);

}  // namespace tensorspan
