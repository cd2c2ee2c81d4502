#include "core/link/loans.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/link/borrowing.h"
#include "core/link/retention.h"

namespace tensorspan {
namespace {

/// For a loan that ends with no word that every process is done with the block. Only the block's maker waits for the
/// claims on it to end, since a borrower would be waiting for claims that were made on its own behalf.
void retain_if_claimed(const StoragePtr& storage) {
  Block* block = storage->as_block();
  if (block == nullptr || !block->is_claimed_elsewhere()) return;
  if (Borrowing* borrowed = Borrowing::of(*block)) {
    borrowed->mark_claimed();
  } else if (block->segment()->is_own()) {
    retain_while_claimed(block->shared_from_this());
  }
}

}  // namespace

void Loans::lend(uint64_t segment, uint64_t offset, const StoragePtr& block) {
  const std::lock_guard lock(mutex_);
  Loan& loan = loans_[{segment, offset}];
  if (!loan.block) loan.block = block;
  ++loan.holds;
}

StoragePtr Loans::take_return(uint64_t segment, uint64_t offset) {
  const std::lock_guard lock(mutex_);
  const auto loan = loans_.find({segment, offset});
  if (loan == loans_.end()) fail(Code::Protocol, "it returns a block at byte ", offset, " that was never lent.");
  StoragePtr block = loan->second.block;
  --loan->second.returns_due;
  drop_if_settled(loan);
  return block;
}

void Loans::release(const wire::Notice& notice) {
  const std::lock_guard lock(mutex_);
  const auto loan = loans_.find({notice.segment, notice.block_offset});
  if (loan == loans_.end() || notice.amount > loan->second.holds) return;
  if (notice.kind == wire::NoticeKind::ReleaseClaimed) retain_if_claimed(loan->second.block);
  loan->second.holds -= notice.amount;
  loan->second.returns_due += notice.extra;
  drop_if_settled(loan);
}

void Loans::drop_if_settled(Table::iterator loan) {
  if (loan->second.holds == 0 && loan->second.returns_due == 0 && !loan->second.is_kept) loans_.erase(loan);
}

bool Loans::has_any(const std::function<bool(Storage&)>& is_counted) {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(loans_, [&](const auto& loan) { return is_counted(*loan.second.block); });
}

StoragePtr Loans::amend(const wire::Notice& notice) {
  const std::lock_guard lock(mutex_);
  const auto loan = loans_.find({notice.segment, notice.block_offset});
  if (loan == loans_.end()) return nullptr;
  StoragePtr block = loan->second.block;
  if (notice.kind == wire::NoticeKind::Keep) loan->second.is_kept = true;
  if (notice.kind == wire::NoticeKind::PassedOn) {
    loan->second.recipients.insert(static_cast<os::ProcessId>(notice.amount));
  }
  if (notice.kind == wire::NoticeKind::Drop) {
    retain_if_claimed(block);
    loans_.erase(loan);
  }
  return block;
}

void Loans::note_end_of_frames(Side side) {
  const std::lock_guard lock(mutex_);
  (side == Side::Peer ? have_peer_frames_ended_ : have_own_frames_ended_) = true;
  if (!have_own_frames_ended_ || !have_peer_frames_ended_) return;
  for (const auto& [key, loan] : loans_) {
    if (!loan.is_kept) retain_if_claimed(loan.block);
  }
  std::erase_if(loans_, [](const auto& loan) { return !loan.second.is_kept; });
}

bool Loans::are_over() {
  const std::lock_guard lock(mutex_);
  return have_own_frames_ended_ && have_peer_frames_ended_ && loans_.empty();
}

void Loans::retain_what_others_use(uint64_t borrower_id) {
  const std::lock_guard lock(mutex_);
  for (const auto& [key, loan] : loans_) {
    retain_if_claimed(loan.block);
    for (const os::ProcessId recipient : loan.recipients) retain_for_process(recipient, loan.block);
    if (auto pages = std::dynamic_pointer_cast<SnapshotPages>(loan.block)) retain_for_borrower(borrower_id, pages);
  }
}

}  // namespace tensorspan
