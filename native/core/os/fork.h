#pragma once

// On a system that has no `fork`, these functions do nothing.
namespace tensorspan::os {

using ForkHook = void (*)();

/// Has every later fork run `before` on the forking thread, and then one of the other two in each process. Any may be
/// null. Of several registrations, the latest has its `before` run first and its other hooks run last.
void on_fork(ForkHook before, ForkHook in_parent, ForkHook in_child);

/// Has each forked child close its copy of `fd`, so that the other end hangs up when this process ends. Thread-safe.
void close_in_forks(int fd);
/// Undoes `close_in_forks`. Call it before `fd` is closed.
void stop_closing_in_forks(int fd);

}  // namespace tensorspan::os
