#include "core/cpu/threads.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <system_error>

#include "core/base/process_local.h"
#include "core/os/cores.h"
#include "core/os/thread.h"

namespace tensorspan {
namespace {

/// Waking a thread takes as long as a kernel on a megabyte, and operations tend to come in runs.
constexpr std::chrono::microseconds kReadyFor{200};
/// The system may wake a helper on its caller's core, where no job can come while the helper spins. So a helper that
/// has waited this long gives way between looks. It stays runnable, which also gets it moved to a free core.
constexpr std::chrono::microseconds kYieldAfter{10};
/// Reading the clock takes longer than a look at a counter, so a spinning helper reads it once in this many looks.
constexpr int kLooksPerClock = 16;
constexpr size_t kCacheLine = 64;

std::atomic<size_t> chosen_count{0};

struct alignas(kCacheLine) Job {
  size_t count;
  size_t grain;
  const std::function<void(size_t, size_t)>& work;
  size_t helpers;
  /// The first range is always the caller's, whose cache is likely to hold it from the last job.
  std::atomic<size_t> next{grain};
  std::atomic<bool> has_failed{false};
  std::exception_ptr failure{};

  size_t take_range() { return next.fetch_add(grain); }

  /// Does the range at `begin`, and then others until none is left.
  void drain_from(size_t begin) noexcept {
    try {
      for (; begin < count && !has_failed; begin = take_range()) work(begin, std::min(begin + grain, count));
    } catch (const std::exception&) {
      if (!has_failed.exchange(true)) failure = std::current_exception();
    }
  }
};

/// The helper threads of the kernels. The caller never waits for one to wake: one that comes late finds nothing left.
class KernelThreads {
 public:
  /// Returns false, with nothing done, when another job has the helpers.
  bool run(Job& job) {
    if (is_taken_.exchange(true)) return false;
    start_helpers(job.helpers);
    job_.store(&job, std::memory_order_release);
    ++round_;
    if (sleepers_ > 0) {
      const std::lock_guard lock(mutex_);
      has_work_.notify_all();
    }
    job.drain_from(0);
    // A helper counts itself in before it reads `job_`, so none can take the job up once this has seen zero.
    job_ = nullptr;
    for (unsigned spins = 0; inside_ > 0; ++spins) spins < 2000 ? os::relax() : std::this_thread::yield();
    is_taken_ = false;
    return true;
  }

 private:
  void start_helpers(size_t wanted) {
    try {
      for (; size_ < wanted; ++size_) os::start_thread([this, rank = size_] { help(rank); }).detach();
    } catch (const std::system_error&) {
      // The helpers that did start do all the work.
    }
  }

  [[noreturn]] void help(size_t rank) {
    for (;;) {
      const uint64_t seen = round_;
      ++inside_;
      Job* const job = job_;
      const bool is_needed = job == nullptr ? rank + 1 < thread_count() : rank < job->helpers;
      if (job != nullptr && is_needed) job->drain_from(job->take_range());
      --inside_;
      wait_for_round_after(seen, is_needed);
    }
  }

  void wait_for_round_after(uint64_t seen, bool may_spin) {
    const auto start = std::chrono::steady_clock::now();
    for (auto now = start; may_spin && now - start < kReadyFor; now = std::chrono::steady_clock::now()) {
      if (now - start > kYieldAfter) std::this_thread::yield();
      for (int i = 0; i < kLooksPerClock; ++i, os::relax()) {
        if (round_ != seen) return;
      }
    }
    std::unique_lock lock(mutex_);
    ++sleepers_;
    has_work_.wait(lock, [&] { return round_ != seen; });
    --sleepers_;
  }

  // Each group has a cache line of its own, since a write to a line that another core is watching waits for that core.
  alignas(kCacheLine) std::atomic<bool> is_taken_{false};
  size_t size_ = 0;
  alignas(kCacheLine) std::atomic<Job*> job_{nullptr};
  std::atomic<uint64_t> round_{0};
  std::atomic<size_t> inside_{0};
  alignas(kCacheLine) std::atomic<size_t> sleepers_{0};
  std::mutex mutex_;
  std::condition_variable has_work_;
};

}  // namespace

size_t thread_count() {
  static const size_t cores = std::min(os::core_count(), kMaxThreads);
  const size_t chosen = chosen_count;
  return chosen != 0 ? chosen : cores;
}

void set_thread_count(size_t count) { chosen_count = std::clamp<size_t>(count, 1, kMaxThreads); }

void split_work(size_t count, size_t grain, const std::function<void(size_t, size_t)>& work) {
  grain = std::max<size_t>(grain, 1);
  if (count <= grain) return count == 0 ? void() : work(0, count);
  Job job{count, grain, work, std::min(thread_count(), (count + grain - 1) / grain) - 1};
  if (job.helpers == 0 || !process_local<KernelThreads>().run(job)) job.drain_from(0);
  if (job.failure) std::rethrow_exception(job.failure);
}

}  // namespace tensorspan
