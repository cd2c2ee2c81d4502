#pragma once

#include <utility>

#include "core/base/task.h"

namespace tensorspan {

/// Says, while it lives, which task this thread works for. That serves code which is given no task, but may wait.
class RunningTask {
 public:
  explicit RunningTask(Task* task) : outer_(std::exchange(current_, task)) {}
  RunningTask(const RunningTask&) = delete;
  ~RunningTask() { current_ = outer_; }

  /// Null on a thread that works for none.
  static Task* current() { return current_; }

 private:
  static inline thread_local Task* current_ = nullptr;
  Task* outer_;
};

}  // namespace tensorspan
