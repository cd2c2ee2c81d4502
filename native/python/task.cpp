#include "python/task.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <system_error>

#include "core/base/process_local.h"
#include "core/os/thread.h"

namespace tensorspan::python {
namespace {

constexpr std::chrono::milliseconds kPollInterval{20};

/// Work on a thread of its own, which is cancelled and waited for if this is destroyed first.
class Background {
 public:
  Background(Task& task, const std::function<void()>& work) : task_(task) {
    state_->thread = os::start_thread([state = state_.get(), &work] {
      try {
        work();
      } catch (const std::exception&) {
        state->failure = std::current_exception();
      }
      const std::lock_guard lock(state->mutex);
      state->is_done = true;
      state->changed.notify_one();
    });
  }
  Background(const Background&) = delete;
  ~Background() {
    if (is_inherited()) {
      static_cast<void>(state_.release());
    } else {
      stop();
    }
  }

  /// True in a child that a callback forked, which does not have the thread.
  bool is_inherited() const { return fork_detector_.inherited(); }

  /// Returns false if the work goes on, and throws what it threw.
  bool wait() {
    std::unique_lock lock(state_->mutex);
    if (!state_->changed.wait_for(lock, kPollInterval, [&] { return state_->is_done; })) return false;
    lock.unlock();
    state_->thread.join();
    if (state_->failure) std::rethrow_exception(state_->failure);
    return true;
  }

  void stop() {
    if (is_inherited() || !state_->thread.joinable()) return;
    task_.is_cancelled = true;
    state_->thread.join();
  }

 private:
  struct State {
    std::mutex mutex;
    std::condition_variable changed;
    bool is_done = false;
    std::exception_ptr failure;
    std::thread thread;
  };

  Task& task_;
  std::unique_ptr<State> state_ = std::make_unique<State>();
  ForkDetector fork_detector_;
};

void report(PyObject* progress, unsigned long long done, unsigned long long total) {
  if (progress != Py_None) Ref(PyObject_CallFunction(progress, "KK", done, std::max(done, total)));
}

void watch(Background& background, const Task& task, PyObject* progress) {
  uint64_t reported = 0;
  for (bool is_done = false;;) {
    without_gil([&] { is_done = background.wait(); });
    if (is_done) return;
    try {
      if (PyErr_CheckSignals() != 0) throw Raised{};
      const uint64_t done = task.done_bytes;
      if (std::exchange(reported, done) != done) report(progress, done, task.total_bytes);
    } catch (const Raised&) {
      without_gil([&] { background.stop(); });
      throw;
    }
    if (background.is_inherited()) fail(Code::Unsupported, "A forked process cannot go on with its parent's work.");
  }
}

}  // namespace

void run_task(Task& task, Length length, PyObject* progress, const std::function<void()>& work) {
  std::optional<Background> background;
  try {
    if (length == Length::Long) background.emplace(task, work);
  } catch (const std::system_error&) {
    // With no thread to be had, the work is still done, but cannot be interrupted.
  }
  if (background) {
    watch(*background, task, progress);
  } else {
    without_gil(work);
  }
  const uint64_t total = std::max(task.done_bytes.load(), task.total_bytes.load());
  report(progress, total, total);
}

}  // namespace tensorspan::python
