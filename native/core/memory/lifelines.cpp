#include "core/memory/lifelines.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <list>
#include <mutex>

#include "core/base/error.h"
#include "core/memory/born_shared.h"
#include "core/memory/upkeep.h"

namespace tensorspan {
namespace {

struct LifelineLoan {
  /// The pipe's read end in the lender, and its write end in a borrower.
  Descriptor pipe;
  std::vector<BlockPtr> blocks;
};

struct LifelineLoans {
  std::mutex mutex;
  std::list<LifelineLoan> open;
};

/// One for each fork that led to this process. It changes only while there is one thread.
std::vector<LifelineLoan>& inherited_loans() {
  static auto* const loans = new std::vector<LifelineLoan>();
  return *loans;
}

class LifelineBlock final : public Block {
 public:
  LifelineBlock(const SegmentPtr& segment, size_t offset, size_t size, Descriptor write_end)
      : Block(segment, offset, size), lifeline(std::move(write_end)) {}
  ~LifelineBlock() override { static_cast<void>(unlist()); }

  const Descriptor lifeline;
};

bool release_closed_loans() {
  auto& loans = process_local<LifelineLoans>();
  const std::lock_guard lock(loans.mutex);
  loans.open.remove_if([](const LifelineLoan& loan) {
    pollfd pipe{loan.pipe.get(), POLLIN, 0};
    return poll(&pipe, 1, 0) > 0;
  });
  return !loans.open.empty();
}

/// A `read_end` of -1 never hangs up.
void hold_until_hang_up(Descriptor read_end, std::vector<BlockPtr> blocks) {
  release_closed_loans();
  auto& loans = process_local<LifelineLoans>();
  {
    const std::lock_guard lock(loans.mutex);
    loans.open.push_back({std::move(read_end), std::move(blocks)});
  }
  schedule_upkeep(release_closed_loans);
}

BlockPtr find_in_loan(const LifelineLoan& loan, const std::byte* address, size_t size) {
  const auto after = std::ranges::upper_bound(loan.blocks, address, {},
                                              [](const BlockPtr& block) -> const std::byte* { return block->data(); });
  if (after == loan.blocks.begin()) return nullptr;
  const BlockPtr& block = *std::prev(after);
  return address + size <= block->data() + block->size() ? block : nullptr;
}

/// The lifeline by which this process has `block` itself, if any. Passing that on lets this process end first.
const Descriptor* own_lifeline(const BlockPtr& block) {
  if (const auto* borrowed = dynamic_cast<const LifelineBlock*>(block.get())) return &borrowed->lifeline;
  for (const LifelineLoan& loan : inherited_loans()) {
    if (loan.pipe && find_in_loan(loan, block->data(), block->size()) == block) return &loan.pipe;
  }
  return nullptr;
}

}  // namespace

Descriptor lend_to_forked_child(std::vector<BlockPtr> blocks) {
  int ends[2] = {-1, -1};
  if (pipe2(ends, O_CLOEXEC) != 0) {
    dprintf(STDERR_FILENO,
            "tensorspan: no descriptor is left to learn when a forked child ends, so the shared memory that it "
            "inherits will never be reused. Raise `ulimit -n`.\n");
  }
  hold_until_hang_up(Descriptor(ends[0]), std::move(blocks));
  return Descriptor(ends[1]);
}

void inherit_blocks(std::vector<BlockPtr> blocks, Descriptor lifeline) {
  inherited_loans().push_back({std::move(lifeline), std::move(blocks)});
}

BlockPtr find_shared_block(const std::byte* address, size_t size) {
  if (BlockPtr block = find_block(address, size)) return born_shared::is_private(*block) ? nullptr : block;
  for (const LifelineLoan& loan : inherited_loans()) {
    if (BlockPtr block = find_in_loan(loan, address, size)) return block;
  }
  return nullptr;
}

Descriptor lend_on_lifeline(const BlockPtr& block) {
  if (const Descriptor* own = own_lifeline(block)) {
    Descriptor copy(fcntl(own->get(), F_DUPFD_CLOEXEC, 0));
    if (!copy) fail_system("lend shared memory to another process");
    return copy;
  }
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) fail_system("lend shared memory to another process");
  Descriptor lifeline(ends[1]);
  hold_until_hang_up(Descriptor(ends[0]), {block});
  return lifeline;
}

Descriptor open_with_claim(const Block& block) {
  Descriptor file = reopen(block.segment()->fd());
  if (file) {
    claim_range(file.get(), block.offset(), block.size());
  } else {
    file = Descriptor(fcntl(block.segment()->fd(), F_DUPFD_CLOEXEC, 0));
    if (!file) fail_system("lend shared memory to another process");
  }
  return file;
}

BlockPtr borrow_on_lifeline(const SegmentPtr& segment, size_t offset, size_t size, Descriptor lifeline) {
  if (size == 0 || offset > segment->size() || size > segment->size() - offset) {
    fail(Code::InvalidArgument, "A block of ", size, " bytes at ", offset, " is outside its segment.");
  }
  if (BlockPtr known = find_block(segment->base() + offset, size)) return known;
  const BlockPtr block = Block::make<LifelineBlock>(segment, offset, size, std::move(lifeline));
  block->claim(segment->claims());
  return block;
}

}  // namespace tensorspan
