#pragma once

#include "core/os/descriptor.h"

namespace tensorspan::os {

/// Lets one thread or process wake another, which waits for input on `waiting_end`. Nothing here blocks, and all of it
/// is thread-safe.
class WakeSignal {
 public:
  /// The cheapest kind that the system has. Throws `Code::System`, as the next does.
  static WakeSignal create();
  /// A kind whose waiting end is a byte stream, which is all that Node's event loop can watch.
  static WakeSignal create_as_stream();

  /// For ends that came from another process. Without a `sending_end`, `waiting_end` serves as both.
  explicit WakeSignal(Descriptor waiting_end, Descriptor sending_end = {})
      : waiting_end_(std::move(waiting_end)), sending_end_(std::move(sending_end)) {}

  int waiting_end() const { return waiting_end_.get(); }
  int sending_end() const { return (sending_end_ ? sending_end_ : waiting_end_).get(); }

  /// Makes the waiting end ready until the next `clear`. Since the sender has a waiting end too, the receiver's death
  /// cannot make this raise SIGPIPE.
  void send() const;
  void clear() const;

 private:
  Descriptor waiting_end_;
  Descriptor sending_end_;
};

}  // namespace tensorspan::os
