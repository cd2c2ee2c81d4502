#pragma once

// The stop signal is the system's request that a process end, which is SIGTERM. The functions that are given here run
// in that signal's handler, and so may neither allocate nor take an ordinary lock.
namespace tensorspan::os {

/// Has `observer` run before the handler that the program has now, until the program sets another. It does nothing
/// where the signal would end the process. Thread-safe.
void observe_stop_signal(void (*observer)());

enum class StopSender { ThisProcess, Parent, Other };

/// Has the signal end this process only when `is_spared` returns false. It does nothing where the program ignores the
/// signal, and lasts until the program sets a handler. Forked children keep it, and programs that they run do not.
void filter_stop_signal(bool (*is_spared)(StopSender sender));

}  // namespace tensorspan::os
