#pragma once

#include <functional>
#include <mutex>
#include <set>
#include <unordered_map>

#include "core/link/wire.h"
#include "core/memory/storage.h"
#include "core/os/identity.h"

namespace tensorspan {

/// The blocks that this process keeps alive on behalf of one peer. Thread-safe.
///
/// Each record that lends a block gives the peer one hold on it. The peer may also return a block, with a record that
/// takes no hold. A release can overtake such records, because it may travel by the socket while they travel in frames.
/// So a release says how many returns were sent, and the loan lasts until that many have arrived.
class Loans {
 public:
  enum class Side { Own, Peer };

  void lend(uint64_t segment, uint64_t offset, const StoragePtr& block);
  /// The block that a returned record names. Throws `Code::Protocol` when it is not on loan.
  StoragePtr take_return(uint64_t segment, uint64_t offset);
  /// Takes a `Release` or a `ReleaseClaimed`. Ignores a release of what is not on loan.
  void release(const wire::Notice& notice);
  /// Takes a `Keep`, a `Drop` or a `PassedOn`. Returns the block, or null when it is not on loan.
  StoragePtr amend(const wire::Notice& notice);
  bool has_any(const std::function<bool(Storage&)>& is_counted);

  /// Once both sides have ended their frames, only the blocks that the peer said it keeps stay on loan.
  void note_end_of_frames(Side side);
  /// Whether both sides have ended their frames, and nothing is on loan.
  bool are_over();
  /// For when the peer has gone. Retains each block that the peer passed on to another process, and each snapshot that
  /// the peer's forked children may map. `borrower_id` stands for the peer, as in `open_for_borrower`.
  void retain_what_others_use(uint64_t borrower_id);

 private:
  struct Loan {
    StoragePtr block;
    uint64_t holds = 0;
    /// The returns that releases have declared, less those that have arrived, modulo 2^64.
    uint64_t returns_due = 0;
    bool is_kept = false;
    /// The processes to which the peer has passed on this block of device memory.
    std::set<os::ProcessId> recipients;
  };
  /// A segment's id, which is random, and a block's offset.
  using Key = std::pair<uint64_t, uint64_t>;
  struct Hash {
    size_t operator()(const Key& key) const noexcept { return key.first + key.second; }
  };
  using Table = std::unordered_map<Key, Loan, Hash>;

  void drop_if_settled(Table::iterator loan);

  std::mutex mutex_;
  Table loans_;
  bool have_own_frames_ended_ = false;
  bool have_peer_frames_ended_ = false;
};

}  // namespace tensorspan
