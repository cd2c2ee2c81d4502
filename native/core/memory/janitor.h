#pragma once

namespace tensorspan {

/// Returns whether it has more to do later.
using Chore = bool (*)();

/// Runs `chore` about once a second on a background thread, until it returns false. With no chore the thread sleeps.
/// Scheduling one that is already scheduled changes nothing. Thread-safe.
void schedule_chore(Chore chore) noexcept;

}  // namespace tensorspan
