#include "python/task.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <system_error>

#include "core/base/process_local.h"
#include "core/base/running_task.h"
#include "core/os/thread.h"

namespace tensorspan::python {
namespace {

constexpr std::chrono::milliseconds kPollInterval{20};

/// What long work shares with the thread that waits for it. It is the running task of the work's threads.
struct Shared : Task {
  std::mutex mutex;
  std::condition_variable changed;
  /// The calls that the work is waiting for. The first may be running.
  std::deque<const std::function<void()>*> calls;
  bool is_done = false;
  std::exception_ptr failure;
  std::thread thread;
};

/// Work on a thread of its own, which is cancelled and waited for if this is destroyed first.
class Background {
 public:
  Background(Task& task, const std::function<void()>& work) : task_(task) {
    shared_->thread = os::start_thread([shared = shared_.get(), &work] {
      const RunningTask running(shared);
      try {
        work();
      } catch (const std::exception&) {
        shared->failure = std::current_exception();
      }
      const std::lock_guard lock(shared->mutex);
      shared->is_done = true;
      shared->changed.notify_all();
    });
  }
  Background(const Background&) = delete;
  ~Background() {
    if (is_inherited()) {
      static_cast<void>(shared_.release());
    } else {
      stop();
    }
  }

  /// True in a child that a callback forked, which does not have the thread.
  bool is_inherited() const { return fork_detector_.inherited(); }

  /// Returns false if the work goes on, and throws what it threw.
  bool wait() {
    std::unique_lock lock(shared_->mutex);
    shared_->changed.wait_for(lock, kPollInterval, [&] { return shared_->is_done || !shared_->calls.empty(); });
    if (!shared_->is_done) return false;
    lock.unlock();
    shared_->thread.join();
    if (shared_->failure) std::rethrow_exception(shared_->failure);
    return true;
  }

  /// Runs the first call that waits, if there is one. After an exception, that call waits for `stop`.
  void answer() {
    std::unique_lock lock(shared_->mutex);
    if (shared_->calls.empty()) return;
    const std::function<void()>& call = *shared_->calls.front();
    lock.unlock();
    call();
    if (is_inherited()) return;
    lock.lock();
    shared_->calls.pop_front();
    shared_->changed.notify_all();
  }

  void stop() {
    if (is_inherited() || !shared_->thread.joinable()) return;
    task_.is_cancelled = true;
    {
      const std::lock_guard lock(shared_->mutex);
      shared_->is_cancelled = true;
    }
    shared_->changed.notify_all();
    shared_->thread.join();
  }

 private:
  Task& task_;
  std::unique_ptr<Shared> shared_ = std::make_unique<Shared>();
  ForkDetector fork_detector_;
};

void report(PyObject* progress, unsigned long long done, unsigned long long total) {
  if (progress != Py_None) Ref(PyObject_CallFunction(progress, "KK", done, std::max(done, total)));
}

void watch(Background& background, const Task& task, PyObject* progress) {
  using Clock = std::chrono::steady_clock;
  uint64_t reported = 0;
  Clock::time_point report_at = Clock::now() + kPollInterval;
  for (bool is_done = false;;) {
    without_gil([&] { is_done = background.wait(); });
    if (is_done) return;
    try {
      background.answer();
      if (PyErr_CheckSignals() != 0) throw Raised{};
      if (const uint64_t done = task.done_bytes; done != reported && Clock::now() >= report_at) {
        report_at = Clock::now() + kPollInterval;
        report(progress, reported = done, task.total_bytes);
      }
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

void call_python(const std::function<void()>& call) {
  auto* const shared = static_cast<Shared*>(RunningTask::current());
  if (shared == nullptr) fail(Code::System, "Cannot start a thread, which reading a file object needs.");
  std::unique_lock lock(shared->mutex);
  shared->calls.push_back(&call);
  shared->changed.notify_all();
  shared->changed.wait(lock, [&] { return shared->is_cancelled || std::ranges::count(shared->calls, &call) == 0; });
  shared->advance();
}

}  // namespace tensorspan::python
