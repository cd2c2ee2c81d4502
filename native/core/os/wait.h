#pragma once

#include <limits>
#include <span>

namespace tensorspan::os {

inline constexpr double kForever = std::numeric_limits<double>::infinity();

/// One thing that `wait` waits for.
struct Watch {
  enum class Event { Input, Room };

  /// An empty descriptor's value, -1, is never ready.
  int descriptor;
  Event event = Event::Input;
  /// Set by `wait`. A descriptor whose other end has closed counts as ready for both events.
  bool is_ready = false;
};

/// Waits until one of `watches` is ready, and returns whether any is. The wait is in whole milliseconds, rounded up,
/// and a signal ends it early. It allocates nothing for up to eight watches.
bool wait(std::span<Watch> watches, double seconds);

inline bool wait(Watch watch, double seconds) { return wait({&watch, 1}, seconds); }

}  // namespace tensorspan::os
