#include "node/jobs.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <list>
#include <mutex>
#include <unordered_map>
#include <utility>
#include <vector>

#include "core/base/running_task.h"
#include "core/cpu/parallel.h"
#include "core/os/thread.h"
#include "node/binding.h"
#include "node/state.h"

namespace tensorspan {
namespace {

/// A job may spend its time waiting for a disk, so even a small machine runs this many.
constexpr size_t kFewestThreads = 4;
constexpr size_t kMostWaitingJobs = 64;
constexpr auto kIdleLifetime = std::chrono::seconds(1);

thread_local std::shared_ptr<const void> left_by_job;

class Runner;

struct Job {
  int64_t id = 0;
  Runner* runner = nullptr;
  const void* queue = nullptr;
  Work work;
  Task task;
  /// A job is claimed by the thread that runs it, or by a cancel that came first. Guarded by the runner's mutex, as is
  /// `is_done`.
  bool is_claimed = false;
  bool is_done = false;
  /// A job that is done and has neither was cancelled before it began.
  Finish finish;
  std::exception_ptr failure;
};
using JobPtr = std::shared_ptr<Job>;

/// The runner has the queue, and threads that come and go with the work. `on_done` is called, under the lock, when
/// there is something new for `take_done`. The rest is for one thread.
class Runner {
 public:
  Runner(size_t most_threads, std::function<void()> on_done)
      : on_done_(std::move(on_done)), most_threads_(most_threads) {}
  ~Runner() { stop(); }

  void add(const JobPtr& job) {
    join(&Runner::ended_);
    const std::lock_guard lock(mutex_);
    if (is_stopped_) fail(Code::Aborted, "No work can start once the program is exiting.");
    if (const auto queue = queues_.find(job->queue); queue != queues_.end()) return queue->second.push_back(job);
    if (ready_.size() >= idle_ && threads_.size() < most_threads_) add_thread();
    if (job->queue != nullptr) queues_.try_emplace(job->queue);
    ready_.push_back(job);
    has_work_.notify_one();
  }

  void cancel(Job& job) {
    job.task.is_cancelled = true;
    const std::lock_guard lock(mutex_);
    if (!std::exchange(job.is_claimed, true)) mark_done(job);
  }

  bool is_done(const Job& job) {
    const std::lock_guard lock(mutex_);
    return job.is_done;
  }

  std::vector<int64_t> take_done() {
    const std::lock_guard lock(mutex_);
    return std::exchange(done_, {});
  }

  /// Waits for the jobs that are running. No other ever starts.
  void stop() {
    {
      const std::lock_guard lock(mutex_);
      is_stopped_ = true;
    }
    has_work_.notify_all();
    join(&Runner::threads_);
    join(&Runner::ended_);
  }

 private:
  using Threads = std::list<std::thread>;

  void join(Threads Runner::* which) {
    std::unique_lock lock(mutex_);
    Threads threads = std::exchange(this->*which, {});
    lock.unlock();
    for (std::thread& thread : threads) thread.join();
  }

  void add_thread() {
    const auto self = threads_.emplace(threads_.end());
    try {
      *self = os::start_thread([this, self] { serve(self); });
    } catch (const std::system_error& error) {
      threads_.erase(self);
      if (threads_.empty()) fail(Code::System, "Cannot start a thread: ", error.what(), ".");
    }
  }

  void serve(Threads::iterator self) {
    std::unique_lock lock(mutex_);
    for (;;) {
      ++idle_;
      has_work_.wait_for(lock, kIdleLifetime, [&] { return is_stopped_ || !ready_.empty(); });
      --idle_;
      if (is_stopped_) return;
      if (ready_.empty()) return ended_.splice(ended_.end(), threads_, self);
      const JobPtr job = std::move(ready_.front());
      ready_.pop_front();
      if (!std::exchange(job->is_claimed, true)) {
        lock.unlock();
        run(*job);
        lock.lock();
        mark_done(*job);
      }
      if (job->queue != nullptr) advance(job->queue);
      if (left_by_job) {
        lock.unlock();
        left_by_job.reset();
        lock.lock();
      }
    }
  }

  static void run(Job& job) noexcept {
    const RunningTask running(&job.task);
    try {
      job.finish = job.work(job.task);
    } catch (const SourceFailure& failure) {
      job.failure = std::make_exception_ptr(failure.error);
    } catch (...) {
      job.failure = std::current_exception();
    }
  }

  void advance(const void* key) {
    const auto queue = queues_.find(key);
    if (queue->second.empty()) {
      queues_.erase(queue);
    } else {
      ready_.splice(ready_.end(), queue->second, queue->second.begin());
    }
  }

  void mark_done(Job& job) {
    job.is_done = true;
    done_.push_back(job.id);
    if (done_.size() == 1 && !is_stopped_) on_done_();
  }

  const std::function<void()> on_done_;
  const size_t most_threads_;
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::list<JobPtr> ready_;
  /// For each queue that has a job ready or running, this map lists those that wait for it.
  std::unordered_map<const void*, std::list<JobPtr>> queues_;
  std::vector<int64_t> done_;
  Threads threads_;
  Threads ended_;
  size_t idle_ = 0;
  bool is_stopped_ = false;
};

/// This class holds one environment's jobs, from their start until JavaScript takes the outcome.
class Jobs {
 public:
  explicit Jobs(napi_env env)
      : env_(env),
        runner_(std::max(kFewestThreads, os::core_count()), [this] { ring(); }),
        waiting_runner_(kMostWaitingJobs, [this] { ring(); }) {}

  void listen(napi_value listener) {
    // A second copy of the package's JavaScript, as after a test runner resets its modules, adds its own.
    listeners_.push_back(Napi::Persistent(Napi::Function(env_, listener)));
    if (bell_ != nullptr) return;
    check(napi_create_threadsafe_function(env_, nullptr, nullptr, Napi::String::New(env_, "tensorspan"), 0, 1, nullptr,
                                          nullptr, this, deliver, &bell_));
    check(napi_unref_threadsafe_function(env_, bell_));
    // Hooks run in reverse order, so the threads are gone before Node frees what they ring.
    check(napi_add_env_cleanup_hook(env_, [](void* jobs) { static_cast<Jobs*>(jobs)->stop(); }, this));
  }

  int64_t start(Work work, const void* queue, bool waits) {
    if (bell_ == nullptr) fail(Code::InvalidArgument, "Nothing is listening for jobs.");
    const auto job = std::make_shared<Job>();
    job->id = ++last_id_;
    job->queue = queue;
    job->work = std::move(work);
    job->runner = waits ? &waiting_runner_ : &runner_;
    job->runner->add(job);
    jobs_.emplace(job->id, job);
    if (jobs_.size() == 1) check(napi_ref_threadsafe_function(env_, bell_));
    return job->id;
  }

  const JobPtr& get(Napi::Value id) {
    const auto job = jobs_.find(to_integer(id));
    if (job == jobs_.end()) fail(Code::InvalidArgument, "There is no such job.");
    return job->second;
  }

  void cancel(Napi::Value id) {
    Job& job = *get(id);
    job.runner->cancel(job);
  }

  /// Forgets a job that is done, and gives its result or throws its failure.
  napi_value take(Napi::Value id, bool is_wanted) {
    const JobPtr job = get(id);
    if (!job->runner->is_done(*job)) fail(Code::InvalidArgument, "The job is still running.");
    jobs_.erase(job->id);
    // The work is moved out, since the runner may be the last to hold the job.
    const Work work = std::exchange(job->work, nullptr);
    const Finish finish = std::exchange(job->finish, nullptr);
    if (jobs_.empty()) check(napi_unref_threadsafe_function(env_, bell_));
    if (!is_wanted) return nullptr;
    if (job->failure) std::rethrow_exception(job->failure);
    if (!finish) fail(Code::Aborted, "The operation was aborted.");
    return finish(env_);
  }

  void stop() {
    for (const auto& [id, job] : jobs_) job->task.is_cancelled = true;
    runner_.stop();
    waiting_runner_.stop();
  }

 private:
  void ring() { napi_call_threadsafe_function(bell_, nullptr, napi_tsfn_nonblocking); }

  static void deliver(napi_env env, napi_value, void* context, void*) {
    if (env == nullptr) return;
    try {
      auto& jobs = *static_cast<Jobs*>(context);
      std::vector<int64_t> done = jobs.runner_.take_done();
      std::ranges::copy(jobs.waiting_runner_.take_done(), std::back_inserter(done));
      Napi::Array ids = Napi::Array::New(env, done.size());
      for (uint32_t i = 0; i < done.size(); ++i) ids.Set(i, from_integer(env, done[i]));
      for (size_t i = 0; i < jobs.listeners_.size(); ++i) jobs.listeners_[i].Call({ids});
    } catch (...) {
      throw_current(env);
    }
  }

  napi_env env_;
  napi_threadsafe_function bell_ = nullptr;
  std::vector<Napi::FunctionReference> listeners_;
  std::unordered_map<int64_t, JobPtr> jobs_;
  int64_t last_id_ = 0;
  Runner runner_;
  Runner waiting_runner_;
};

Jobs& jobs(const Napi::CallbackInfo& info) { return state<Jobs>(info.Env()); }

Napi::Object progress(const Napi::CallbackInfo& info) {
  const Task& task = jobs(info).get(info[0])->task;
  auto result = Napi::Object::New(info.Env());
  const uint64_t done = task.done_bytes;
  result.Set("doneBytes", static_cast<double>(done));
  result.Set("totalBytes", static_cast<double>(std::max(done, task.total_bytes.load())));
  return result;
}

void listen(const Napi::CallbackInfo& info) {
  if (!info[0].IsFunction()) fail(Code::InvalidArgument, "Expected the listener to be a function.");
  jobs(info).listen(info[0]);
}

}  // namespace

napi_value start_job(napi_env env, Work work, const void* queue) {
  return from_integer(env, state<Jobs>(env).start(std::move(work), queue, false));
}

napi_value start_reading_job(napi_env env, bool is_distant, Work work) {
  return from_integer(env, state<Jobs>(env).start(std::move(work), nullptr, is_distant));
}

void free_after_job(std::shared_ptr<const void> object) { left_by_job = std::move(object); }

void register_jobs(Napi::Env, Napi::Object exports) {
  define(exports, "jobsListen", listen);
  define(exports, "jobsStop", [](const Napi::CallbackInfo& info) { jobs(info).stop(); });
  define(exports, "jobProgress", progress);
  define(exports, "jobCancel", [](const Napi::CallbackInfo& info) { jobs(info).cancel(info[0]); });
  define(exports, "jobResult", [](const Napi::CallbackInfo& info) { return jobs(info).take(info[0], true); });
  define(exports, "jobDiscard", [](const Napi::CallbackInfo& info) { jobs(info).take(info[0], false); });
}

}  // namespace tensorspan
