#pragma once

#include <atomic>
#include <cstddef>
#include <span>

namespace tensorspan {

/// Whether a device has pinned any of these bytes, which the pool must then keep. Null until something may be pinned.
/// The pool asks under its own lock.
inline std::atomic<bool (*)(std::span<const std::byte>)> pinned_check{nullptr};

}  // namespace tensorspan
