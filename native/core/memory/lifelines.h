#pragma once

#include <vector>

#include "core/memory/block.h"

/// Lends blocks to processes that have no link to this one: forked children, and those that `multiprocessing` sends a
/// tensor to. A lifeline is the write end of a pipe. The lender holds the blocks until every copy of it is closed,
/// which happens however a borrower ends. All of it is thread-safe.
namespace tensorspan {

/// With no descriptor to spare, it says so on stderr, holds `blocks` for ever and returns none.
Descriptor lend_to_forked_child(std::vector<BlockPtr> blocks);

/// For a forked child, before it has a second thread: takes over what its parent lent it. `blocks` are in address
/// order.
void inherit_blocks(std::vector<BlockPtr> blocks, Descriptor lifeline);

/// The block, inherited or not, that holds all of `[address, address + size)` and that other processes may see, or
/// null.
BlockPtr find_shared_block(const std::byte* address, size_t size);

/// A new lifeline for a block from `find_shared_block`. Throws `Code::System` when no descriptor is left.
Descriptor lend_on_lifeline(const BlockPtr& block);

/// A descriptor of the block's segment to send with its lifeline. It claims the block, since the lender may end first.
/// Throws `Code::System` when no descriptor is left.
Descriptor open_with_claim(const Block& block);

/// The block that another process lent with `lifeline`. Throws `Code::InvalidArgument` if it is outside `segment`.
BlockPtr borrow_on_lifeline(const SegmentPtr& segment, size_t offset, size_t size, Descriptor lifeline);

}  // namespace tensorspan
