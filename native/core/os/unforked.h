#pragma once

namespace tensorspan {

/// Has each forked child close its copy of `fd`, so that the other end hangs up when this process ends. Thread-safe.
void close_in_forks(int fd);
/// For before `fd` is closed here.
void stop_closing_in_forks(int fd);

}  // namespace tensorspan
