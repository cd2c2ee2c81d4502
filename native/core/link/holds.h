#pragma once

#include <sys/types.h>

#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "core/link/notice_socket.h"
#include "core/link/wire.h"
#include "core/memory/block.h"
#include "core/os/bell.h"

namespace tensorspan {

/// The blocks that this process keeps alive on behalf of one peer. Thread-safe.
///
/// Each record sent takes a hold. The peer may send a block back under its holds without lending it in turn, and its
/// release says how often it did, so the release can safely overtake those records on another channel.
class Loans {
 public:
  void lend(uint64_t segment, uint64_t offset, const StoragePtr& block);
  /// The block that a returned record names. Throws `Code::Protocol` when it is not on loan.
  StoragePtr take_return(uint64_t segment, uint64_t offset);
  /// Takes a `Release` or a `Bequeath`. Ignores a release of what is not on loan.
  void release(const wire::Notice& notice);
  void clear();
  bool has_any(bool (*is_counted)(Storage&));

  /// Takes a `Keep`, a `Drop` or a `PassedOn`. Returns the block, or null when it is not on loan.
  StoragePtr amend(const wire::Notice& notice);
  /// Once both sides have parted, only what the peer keeps stays on loan.
  void note_parting(bool is_peers);
  /// Whether both sides have parted, and nothing is on loan.
  bool is_wound_up();
  /// For a peer that has gone: leaves each block that it passed on to the processes that got it, and each
  /// snapshot to the children that it forked.
  void bequeath(uint64_t borrower_id);

 private:
  struct Loan {
    StoragePtr block;
    uint64_t holds = 0;
    /// Returns that releases have declared, less those that have arrived; modulo 2^64.
    uint64_t returns_due = 0;
    bool is_kept = false;
    std::set<pid_t> heirs;
  };
  using Table = std::map<std::pair<uint64_t, uint64_t>, Loan>;

  void drop_if_settled(Table::iterator loan);

  std::mutex mutex_;
  Table loans_;
  bool has_parted_ = false;
  bool has_peer_parted_ = false;
};

/// The releases that this process owes one peer. They ride on the next frame, or failing that go by the link's thread.
/// Thread-safe.
class Debts {
 public:
  void add(const wire::Notice& release);
  /// Moves at most `most` releases to the end of `out`.
  void take(std::vector<wire::Notice>& out, size_t most);
  /// Forgets all debts, present and future.
  void cancel();

  /// Names the socket of a peer that may outlive this process. It is used until `cancel`.
  void set_independent_lender(NoticeSocket& socket, pid_t pid);
  /// Sends a `PassedOn` to such a peer, and to no other. Unless `may_wait`, it is sent before this returns.
  void report_heir(uint64_t segment, uint64_t offset, pid_t heir, bool may_wait);
  /// Whether every `Keep` has been followed by its `Drop`, and all have been taken.
  bool is_wound_up();

  /// For the link's thread, which looks at intervals while there is traffic, so that `add` needs no system call.
  /// Returns true when there has been none since the last look: the next `add` will then ring `bell`.
  bool go_quiet();
  const Bell& bell() const { return bell_; }

 private:
  std::mutex mutex_;
  std::deque<wire::Notice> owed_;
  size_t kept_ = 0;
  std::atomic<bool> has_any_{false};
  bool had_traffic_ = false;
  bool is_quiet_ = false;
  bool is_cancelled_ = false;
  Bell bell_;
  ForkDetector fork_detector_;
  std::mutex lender_mutex_;
  NoticeSocket* lender_socket_ = nullptr;
  pid_t lender_pid_ = 0;
};

/// The holds that this process has on one block of a peer's. A base of the storages that stand for such blocks.
class Borrowing {
 public:
  /// That of `storage`, if it was borrowed from `lender`; else null.
  static Borrowing* from(Storage& storage, const Debts& lender);

  void add_hold() { ++holds_; }
  void add_return() { ++returns_; }
  /// Tells the lender that this block stays held past the parting.
  void keep();
  /// Has the last notice say that another process claims the block.
  void mark_bequeathed() { is_bequeathed_ = true; }
  /// If the device block `storage` is borrowed, tells its lender that the process `heir` has it too. See
  /// `Debts::report_heir`.
  static void pass_on(Storage& storage, pid_t heir, bool may_wait);

 protected:
  Borrowing(std::shared_ptr<Debts> lender, uint64_t segment, uint64_t offset)
      : lender_(std::move(lender)), segment_id_(segment), block_offset_(offset) {}
  ~Borrowing() = default;

  Debts& lender() const { return *lender_; }
  /// What gives up all the holds.
  wire::Notice last_notice() const;

 private:
  std::shared_ptr<Debts> lender_;
  uint64_t segment_id_;
  uint64_t block_offset_;
  std::atomic<uint64_t> holds_{1};
  std::atomic<uint64_t> returns_{0};
  std::atomic<bool> is_kept_{false};
  std::atomic<bool> is_bequeathed_{false};
  std::atomic<pid_t> last_heir_{-1};
};

/// A peer's block, valid for as long as this object holds it.
class BorrowedBlock final : public Block, public Borrowing {
 public:
  BorrowedBlock(const SegmentPtr& segment, size_t offset, size_t size, std::shared_ptr<Debts> lender)
      : Block(segment, offset, size), Borrowing(std::move(lender), segment->id(), offset) {}
  ~BorrowedBlock() override;
};

}  // namespace tensorspan
