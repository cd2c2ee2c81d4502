#pragma once

#include <cstddef>
#include <span>
#include <vector>

/// Predicts which of an array library's allocations will be returned to a peer: those that are about as large as one
/// that the same thread has recently sent and then freed. Each thread has its own record, so nothing here locks.
namespace tensorspan::result_sizes {

/// Whether to treat an allocation as a result. Each size is allowed a few allocations until its next result, and
/// this uses one up, so a program that keeps arrays of that size is soon refused.
bool admit(size_t size) noexcept;

/// Gives back what `admit` used up, for an allocation that was freed.
void readmit(size_t size) noexcept;

/// Learns result sizes from the sending of one message. While the observer lives, it is told of each allocation that a
/// library frees on this thread. An allocation that the message's values mostly cover was a result.
class SendObserver {
 public:
  SendObserver();
  SendObserver(const SendObserver&) = delete;
  SendObserver& operator=(const SendObserver&) = delete;
  ~SendObserver();

  /// This thread's innermost observer, or null.
  static SendObserver* current() noexcept;

  /// Values come in address order, and do not overlap.
  void note_value(std::span<const std::byte> bytes) { values_.push_back(bytes); }
  void note_freed(const void* pointer, size_t size) noexcept;

 private:
  SendObserver* outer_;
  std::vector<std::span<const std::byte>> values_;
  std::vector<std::span<const std::byte>> freed_;
};

}  // namespace tensorspan::result_sizes
