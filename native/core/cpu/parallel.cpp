#include "core/cpu/parallel.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <system_error>
#include <vector>

#include "core/base/running_task.h"
#include "core/os/thread.h"

namespace tensorspan {

void parallel_for(size_t count, const std::function<void(size_t)>& work, size_t most_threads) {
  std::atomic<size_t> next{0};
  std::atomic<bool> has_failed{false};
  std::exception_ptr failure;
  const auto drain = [&, task = RunningTask::current()] {
    const RunningTask running(task);
    try {
      for (size_t index = 0; !has_failed && (index = next++) < count;) work(index);
    } catch (const std::exception&) {
      if (!has_failed.exchange(true)) failure = std::current_exception();
    }
  };
  std::vector<std::thread> threads;
  threads.reserve(std::min(count, most_threads));
  try {
    while (threads.size() + 1 < std::min(count, most_threads)) threads.push_back(os::start_thread(drain));
  } catch (const std::system_error&) {
    // The threads that did start do all the work.
  }
  drain();
  for (std::thread& thread : threads) thread.join();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace tensorspan
