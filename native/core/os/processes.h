#pragma once

#include <functional>
#include <optional>
#include <set>

#include "core/os/identity.h"

// Other processes, and the signals that stop this one. A worker leads a group, which has the processes that it starts.
namespace tensorspan::os {

/// False only if the process is known to have ended, so true for the id 0, which stands for an unknown process.
bool may_be_running(ProcessId process);

/// For a child that no event loop waits for. Returns whether it has ended, and if so frees what the kernel kept of it.
bool reap(ProcessId child);

/// The children that the calling thread has started and that have not been reaped, where the system lists them.
std::optional<std::set<ProcessId>> children_of_this_thread();

/// Ends every process of the group that `leader` leads or led.
void kill_group(ProcessId leader);
/// Ends this process at once, and its group too if it leads one.
void kill_own_group();

/// Returns a function that sends `signal` to the calling thread, which must outlive it. Any thread may call the result.
std::function<void()> signal_sender_for_this_thread(int signal);

/// Whether a signal has interrupted a system call of this thread, unless another failed since. Asking clears that.
bool take_interruption();

}  // namespace tensorspan::os
