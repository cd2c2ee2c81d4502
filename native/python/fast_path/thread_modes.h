#pragma once

#include <chrono>

#include "python/objects.h"

namespace tensorspan::python {

/// Gives a call the libraries' modes as its thread has them. Reading PyTorch's takes half as long as a round trip, so
/// after a call that wanted them they are read for the next one, while the host is busy with the answer.
class ThreadModes {
 public:
  explicit ThreadModes(PyObject* parts) : read_(attribute(parts, "read_modes")) {}

  /// Call this before each wait for a call, when no more of the user's code will run on this thread.
  void read_ahead() {
    ahead_.reset();
    if (!std::exchange(was_wanted_, false)) return;
    expiry_ = Clock::now() + kLifetime;
    ahead_.emplace(PyObject_CallNoArgs(read_.get()));
  }

  Ref take() {
    was_wanted_ = true;
    std::optional<Ref> ahead = std::move(ahead_);
    ahead_.reset();
    return ahead && Clock::now() < expiry_ ? std::move(*ahead) : Ref(PyObject_CallNoArgs(read_.get()));
  }

 private:
  using Clock = std::chrono::steady_clock;

  /// Other threads can set the modes that the whole process shares, so only a call that follows at once uses these.
  static constexpr std::chrono::microseconds kLifetime{50};

  Ref read_;
  std::optional<Ref> ahead_;
  Clock::time_point expiry_;
  bool was_wanted_ = false;
};

}  // namespace tensorspan::python
