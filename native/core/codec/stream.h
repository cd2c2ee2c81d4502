#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <utility>

/// For decoding in bounded memory.
namespace tensorspan::stream {

/// Gives the next stored bytes, a few megabytes at most, which stay valid until the next call. Empty at the end.
using Source = std::function<std::span<const std::byte>()>;
/// Fills its argument, of a few megabytes at most, with the next decoded bytes.
using Fill = std::function<void(std::span<std::byte>)>;
/// Calls its argument until it has had all the bytes.
using Consumer = std::function<void(const Fill&)>;

/// Gives `bytes` in one run.
inline Source source_of(std::span<const std::byte> bytes) {
  return [bytes]() mutable { return std::exchange(bytes, {}); };
}

}  // namespace tensorspan::stream
