#pragma once

#include <cstddef>
#include <functional>

namespace tensorspan {

inline constexpr size_t kMaxThreads = 1024;

/// How many threads a kernel uses, the caller's included. It starts as the number of cores that the process may use.
size_t thread_count();
/// From 1 to `kMaxThreads`.
void set_thread_count(size_t count);

/// Calls `work(begin, end)` for `[0, count)` in ranges of `grain`, on this thread and the kernels' own, which stay
/// ready for a moment afterwards. The ranges do not depend on the number of threads, so neither need a result.
///
/// Any thread may call it. While the threads are taken, by another caller or an outer call, it runs on this one alone.
/// After `work` throws no more ranges start, and the first exception is thrown again here.
void split_work(size_t count, size_t grain, const std::function<void(size_t begin, size_t end)>& work);

}  // namespace tensorspan
