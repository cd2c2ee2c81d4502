#pragma once

#include "core/os/identity.h"

namespace tensorspan::os {

/// Whether a signal such as SIGSTOP has stopped a process. One that a debugger holds does not count. It is false once
/// the process has ended, and without `Feature::StopDetection`. Thread-safe.
bool is_stopped(ProcessId process);

}  // namespace tensorspan::os
