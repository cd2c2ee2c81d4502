#pragma once

#include <functional>

#include "core/base/task.h"
#include "python/binding.h"

namespace tensorspan::python {

/// Less data than this takes a few milliseconds at most, which is not worth a thread.
inline constexpr double kBriefBytes = 4 << 20;

enum class Length { Brief, Long };

/// Runs `work` with the GIL released, and calls `progress(done, total)`, unless that is None, at least once.
///
/// Long work gets a thread, while this one runs signal handlers and `progress`. What either raises cancels the task,
/// and comes out of here once the work has stopped.
void run_task(Task& task, Length length, PyObject* progress, const std::function<void()>& work);

/// For long work, on any of its threads: has the thread that called `run_task` run `call` with the GIL, and waits. So
/// Python's objects see only their user's thread, where a signal can interrupt them, and no thread of ours meets an
/// interpreter that is ending. What `call` raises or throws ends the work as an error of `progress` does.
void call_python(const std::function<void()>& call);

}  // namespace tensorspan::python
