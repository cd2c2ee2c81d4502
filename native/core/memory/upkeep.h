#pragma once

namespace tensorspan {

/// Gives back some idle resource, and returns whether it has more to do later.
using UpkeepStep = bool (*)();

/// Runs `step` about once a second on a background thread, until it returns false. With no step the thread sleeps.
/// Scheduling one that is already scheduled changes nothing. Thread-safe.
void schedule_upkeep(UpkeepStep step) noexcept;

}  // namespace tensorspan
