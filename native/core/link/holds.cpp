#include "core/link/holds.h"

#include <algorithm>
#include <typeinfo>

#include "core/link/bequests.h"

namespace tensorspan {
namespace {

Borrowing* as_borrowing(Storage& storage) {
  if (storage.device() != kHost) return dynamic_cast<Borrowing*>(&storage);
  return typeid(storage) == typeid(BorrowedBlock) ? static_cast<BorrowedBlock*>(&storage) : nullptr;
}

/// For a loan that ends without word that all are done with it. Only the maker waits for the claims on a block to end:
/// a borrower would be waiting for those made on its own behalf.
void bequeath_if_claimed(const StoragePtr& storage) {
  Block* block = storage->as_block();
  if (block == nullptr || !block->is_claimed_elsewhere()) return;
  if (Borrowing* borrowed = as_borrowing(*block)) {
    borrowed->mark_bequeathed();
  } else if (block->segment()->is_own()) {
    hold_while_claimed(block->shared_from_this());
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
  if (notice.kind == wire::NoticeKind::Bequeath) bequeath_if_claimed(loan->second.block);
  loan->second.holds -= notice.amount;
  loan->second.returns_due += notice.extra;
  drop_if_settled(loan);
}

void Loans::drop_if_settled(Table::iterator loan) {
  if (loan->second.holds == 0 && loan->second.returns_due == 0 && !loan->second.is_kept) loans_.erase(loan);
}

void Loans::clear() {
  const std::lock_guard lock(mutex_);
  loans_.clear();
}

bool Loans::has_any(bool (*is_counted)(Storage&)) {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(loans_, [&](const auto& loan) { return is_counted(*loan.second.block); });
}

StoragePtr Loans::amend(const wire::Notice& notice) {
  const std::lock_guard lock(mutex_);
  const auto loan = loans_.find({notice.segment, notice.block_offset});
  if (loan == loans_.end()) return nullptr;
  StoragePtr block = loan->second.block;
  if (notice.kind == wire::NoticeKind::Keep) loan->second.is_kept = true;
  if (notice.kind == wire::NoticeKind::PassedOn) loan->second.heirs.insert(static_cast<pid_t>(notice.amount));
  if (notice.kind == wire::NoticeKind::Drop) {
    bequeath_if_claimed(block);
    loans_.erase(loan);
  }
  return block;
}

void Loans::note_parting(bool is_peers) {
  const std::lock_guard lock(mutex_);
  (is_peers ? has_peer_parted_ : has_parted_) = true;
  if (!has_parted_ || !has_peer_parted_) return;
  for (const auto& [key, loan] : loans_) {
    if (!loan.is_kept) bequeath_if_claimed(loan.block);
  }
  std::erase_if(loans_, [](const auto& loan) { return !loan.second.is_kept; });
}

bool Loans::is_wound_up() {
  const std::lock_guard lock(mutex_);
  return has_parted_ && has_peer_parted_ && loans_.empty();
}

void Loans::bequeath(uint64_t borrower_id) {
  const std::lock_guard lock(mutex_);
  for (const auto& [key, loan] : loans_) {
    bequeath_if_claimed(loan.block);
    for (const pid_t heir : loan.heirs) hold_for_process(heir, loan.block);
    if (auto pages = std::dynamic_pointer_cast<SnapshotPages>(loan.block)) hold_for_borrower(borrower_id, pages);
  }
}

void Debts::add(const wire::Notice& release) {
  const std::lock_guard lock(mutex_);
  if (is_cancelled_) return;
  owed_.push_back(release);
  if (release.kind == wire::NoticeKind::Keep) ++kept_;
  if (release.kind == wire::NoticeKind::Drop) --kept_;
  has_any_.store(true, std::memory_order_release);
  had_traffic_ = true;
  if (std::exchange(is_quiet_, false)) bell_.ring();
}

void Debts::take(std::vector<wire::Notice>& out, size_t most) {
  if (!has_any_.load(std::memory_order_acquire)) return;
  const std::lock_guard lock(mutex_);
  const auto end = owed_.begin() + static_cast<ptrdiff_t>(std::min(most, owed_.size()));
  out.insert(out.end(), owed_.begin(), end);
  owed_.erase(owed_.begin(), end);
  has_any_.store(!owed_.empty(), std::memory_order_release);
}

void Debts::cancel() {
  const std::scoped_lock lock(lender_mutex_, mutex_);
  is_cancelled_ = true;
  owed_ = {};
  lender_socket_ = nullptr;
}

void Debts::set_independent_lender(NoticeSocket& socket, pid_t pid) {
  const std::lock_guard lock(lender_mutex_);
  lender_socket_ = &socket;
  lender_pid_ = pid;
}

void Debts::report_heir(uint64_t segment, uint64_t offset, pid_t heir, bool may_wait) {
  if (fork_detector_.inherited()) return;
  const std::lock_guard lock(lender_mutex_);
  if (lender_socket_ == nullptr || (heir == lender_pid_ && heir != 0)) return;
  const wire::Notice notice{wire::NoticeKind::PassedOn, segment, offset, static_cast<uint64_t>(heir), 0};
  if (may_wait) return add(notice);
  lender_socket_->send({&notice, 1});
}

bool Debts::is_wound_up() {
  const std::lock_guard lock(mutex_);
  return kept_ == 0 && owed_.empty();
}

bool Debts::go_quiet() {
  const std::lock_guard lock(mutex_);
  is_quiet_ = !std::exchange(had_traffic_, false) && owed_.empty();
  return is_quiet_;
}

BorrowedBlock::~BorrowedBlock() {
  if (unlist()) lender().add(last_notice());
}

wire::Notice Borrowing::last_notice() const {
  if (is_bequeathed_ && !is_kept_) return {wire::NoticeKind::Bequeath, segment_id_, block_offset_, holds_, returns_};
  return {is_kept_ ? wire::NoticeKind::Drop : wire::NoticeKind::Release, segment_id_, block_offset_, holds_, returns_};
}

void Borrowing::keep() {
  is_kept_ = true;
  lender_->add({wire::NoticeKind::Keep, segment_id_, block_offset_, 0, 0});
}

void Borrowing::pass_on(Storage& storage, pid_t heir, bool may_wait) {
  Borrowing* borrowed = as_borrowing(storage);
  if (borrowed == nullptr || borrowed->last_heir_.exchange(heir) == heir) return;
  borrowed->lender_->report_heir(borrowed->segment_id_, borrowed->block_offset_, heir, may_wait);
}

Borrowing* Borrowing::from(Storage& storage, const Debts& lender) {
  Borrowing* borrowed = as_borrowing(storage);
  return borrowed != nullptr && borrowed->lender_.get() == &lender ? borrowed : nullptr;
}

}  // namespace tensorspan
