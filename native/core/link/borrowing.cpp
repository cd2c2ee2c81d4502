#include "core/link/borrowing.h"

#include <typeinfo>

namespace tensorspan {

Borrowing* Borrowing::of(Storage& storage) {
  if (storage.device() != kHost) return dynamic_cast<Borrowing*>(&storage);
  return typeid(storage) == typeid(BorrowedBlock) ? static_cast<BorrowedBlock*>(&storage) : nullptr;
}

Borrowing* Borrowing::from(Storage& storage, const PendingNotices& lender) {
  Borrowing* borrowed = of(storage);
  return borrowed != nullptr && borrowed->lender_.get() == &lender ? borrowed : nullptr;
}

void Borrowing::keep() {
  is_kept_ = true;
  lender_->add({wire::NoticeKind::Keep, segment_id_, block_offset_, 0, 0});
}

void Borrowing::pass_on(Storage& storage, os::ProcessId recipient, bool may_wait) {
  Borrowing* borrowed = of(storage);
  if (borrowed == nullptr || borrowed->last_recipient_.exchange(recipient) == recipient) return;
  borrowed->lender_->report_recipient(borrowed->segment_id_, borrowed->block_offset_, recipient, may_wait);
}

wire::Notice Borrowing::last_notice() const {
  using enum wire::NoticeKind;
  return {is_kept_ ? Drop : is_claimed_ ? ReleaseClaimed : Release, segment_id_, block_offset_, holds_, returns_};
}

BorrowedBlock::~BorrowedBlock() {
  if (unlist()) lender().add(last_notice());
}

}  // namespace tensorspan
