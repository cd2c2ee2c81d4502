#include "core/memory/pipe_loans.h"

#include <algorithm>
#include <cstdio>
#include <list>
#include <mutex>

#include "core/base/error.h"
#include "core/memory/born_shared.h"
#include "core/memory/claim_counts.h"
#include "core/memory/upkeep.h"
#include "core/os/pipe.h"
#include "core/os/range_locks.h"
#include "core/os/wait.h"

namespace tensorspan {
namespace {

struct PipeLoan {
  /// The pipe's read end in the lender, and its write end in a borrower.
  Descriptor pipe;
  std::vector<BlockPtr> blocks;
};

struct PipeLoans {
  std::mutex mutex;
  std::list<PipeLoan> open;
};

/// One loan for each fork that led to this process. The list changes only while there is one thread.
std::vector<PipeLoan>& inherited_loans() {
  static auto* const loans = new std::vector<PipeLoan>();
  return *loans;
}

class PipeBlock final : public Block {
 public:
  PipeBlock(const SegmentPtr& segment, size_t offset, size_t size, Descriptor pipe)
      : Block(segment, offset, size), write_end(std::move(pipe)) {}
  ~PipeBlock() override { static_cast<void>(unlist()); }

  const Descriptor write_end;
};

/// A block's maker learns of a pipe loan only from claims, should the lender end before the borrower. Where claims are
/// counted, a loan is one for as long as it is open.
void change_claim_counts(const std::vector<BlockPtr>& blocks, void (*change)(const Segment&, size_t, size_t)) {
  for (const BlockPtr& block : blocks) {
    if (!block->segment()->is_own()) change(*block->segment(), block->offset(), block->size());
  }
}

bool release_closed_loans() {
  auto& loans = process_local<PipeLoans>();
  const std::lock_guard lock(loans.mutex);
  loans.open.remove_if([](const PipeLoan& loan) {
    const bool is_closed = os::wait({loan.pipe.get()}, 0);
    if (is_closed) change_claim_counts(loan.blocks, lower_claim_count);
    return is_closed;
  });
  return !loans.open.empty();
}

/// With an empty `read_end`, the blocks are held for ever.
void hold_until_hang_up(Descriptor read_end, std::vector<BlockPtr> blocks) {
  release_closed_loans();
  change_claim_counts(blocks, raise_claim_count);
  auto& loans = process_local<PipeLoans>();
  {
    const std::lock_guard lock(loans.mutex);
    loans.open.push_back({std::move(read_end), std::move(blocks)});
  }
  schedule_upkeep(release_closed_loans);
}

/// One descriptor for each segment of another process's, with a lock on its blocks. None where claims are counted.
std::vector<Descriptor> claim_peers_blocks(const std::vector<BlockPtr>& blocks) {
  // The kernel walks all of a segment's locks to add one, so blocks that lie this close share a lock.
  constexpr size_t kLargestGap = size_t{64} << 10;
  std::vector<Descriptor> owners;
  const Segment* opened = nullptr;
  for (auto block = blocks.begin(); block != blocks.end();) {
    const Segment* const segment = (*block)->segment().get();
    const size_t begin = (*block)->offset();
    size_t end = begin;
    for (; block != blocks.end() && (*block)->segment().get() == segment && (*block)->offset() <= end + kLargestGap;
         ++block) {
      end = std::max(end, (*block)->offset() + (*block)->size());
    }
    if (segment->is_own()) continue;
    if (std::exchange(opened, segment) != segment) owners.push_back(os::open_lock_owner(segment->fd()));
    if (owners.back()) claim_range(owners.back().get(), begin, end - begin);
  }
  return owners;
}

Descriptor duplicate_for_borrower(int fd) {
  Descriptor copy = os::duplicate(fd);
  if (!copy) fail_system("lend shared memory to another process");
  return copy;
}

BlockPtr find_in_loan(const PipeLoan& loan, const std::byte* address, size_t size) {
  const auto after = std::ranges::upper_bound(loan.blocks, address, {},
                                              [](const BlockPtr& block) -> const std::byte* { return block->data(); });
  if (after == loan.blocks.begin()) return nullptr;
  const BlockPtr& block = *std::prev(after);
  return address + size <= block->data() + block->size() ? block : nullptr;
}

/// The write end by which this process borrows `block` itself, if any. Passing that on lets this process end first.
const Descriptor* own_write_end(const BlockPtr& block) {
  if (const auto* borrowed = dynamic_cast<const PipeBlock*>(block.get())) return &borrowed->write_end;
  for (const PipeLoan& loan : inherited_loans()) {
    if (loan.pipe && find_in_loan(loan, block->data(), block->size()) == block) return &loan.pipe;
  }
  return nullptr;
}

}  // namespace

ChildsDescriptors lend_to_forked_child(std::vector<BlockPtr> blocks) {
  os::Pipe pipe;
  std::vector<Descriptor> claims;
  try {
    pipe = os::open_pipe(true);
    claims = claim_peers_blocks(blocks);
  } catch (const Error&) {
    // A fork cannot be refused. Without the claims, the blocks are still held for as long as this process lives.
  }
  if (!pipe.read_end) {
    std::fputs(
        "tensorspan: no descriptor is left to learn when a forked child ends, so the shared memory that it "
        "inherits will never be reused. Raise `ulimit -n`.\n",
        stderr);
  }
  hold_until_hang_up(std::move(pipe.read_end), std::move(blocks));
  return {std::move(pipe.write_end), std::move(claims)};
}

void inherit_blocks(std::vector<BlockPtr> blocks, ChildsDescriptors descriptors) {
  inherited_loans().push_back({std::move(descriptors.write_end), std::move(blocks)});
  for (Descriptor& claim : descriptors.claims) claim.release();
}

std::vector<BlockPtr> inherited_blocks() {
  return inherited_loans().empty() ? std::vector<BlockPtr>() : inherited_loans().back().blocks;
}

BlockPtr find_shared_block(const std::byte* address, size_t size) {
  if (BlockPtr block = find_block(address, size)) return born_shared::is_private(*block) ? nullptr : block;
  for (const PipeLoan& loan : inherited_loans()) {
    if (BlockPtr block = find_in_loan(loan, address, size)) return block;
  }
  return nullptr;
}

Descriptor lend_by_pipe(const BlockPtr& block) {
  if (const Descriptor* own = own_write_end(block)) return duplicate_for_borrower(own->get());
  os::Pipe pipe = os::open_pipe(true);
  hold_until_hang_up(std::move(pipe.read_end), {block});
  return std::move(pipe.write_end);
}

Descriptor open_with_claim(const Block& block) {
  Descriptor file = os::open_lock_owner(block.segment()->fd());
  if (!file) return duplicate_for_borrower(block.segment()->fd());
  claim_range(file.get(), block.offset(), block.size());
  return file;
}

BlockPtr borrow_by_pipe(const SegmentPtr& segment, size_t offset, size_t size, Descriptor write_end) {
  if (size == 0 || offset > segment->size() || size > segment->size() - offset) {
    fail(Code::InvalidArgument, "A block of ", size, " bytes at ", offset, " is outside its segment.");
  }
  if (BlockPtr known = find_block(segment->base() + offset, size)) return known;
  const BlockPtr block = Block::make<PipeBlock>(segment, offset, size, std::move(write_end));
  block->claim(segment->claims());
  return block;
}

}  // namespace tensorspan
