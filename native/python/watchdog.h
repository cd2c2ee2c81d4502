#pragma once

#include <functional>

namespace tensorspan::python {

/// Returns what a spawned worker's link runs when the host is gone: it sends `signal` to the calling thread, allows a
/// second for an orderly exit, and then kills the process group. It needs no GIL, so stuck native code cannot delay it.
std::function<void()> arm_watchdog(int signal);

/// Whether this process's host has gone.
bool watchdog_has_fired();

}  // namespace tensorspan::python
