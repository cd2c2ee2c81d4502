#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <utility>

/// The callbacks through which the codecs decode in bounded memory.
namespace tensorspan::stream {

/// A source gives the next stored bytes, a few megabytes at most, which stay valid until its next call. At the end it
/// gives none.
using Source = std::function<std::span<const std::byte>()>;
/// A fill writes the next decoded bytes to its argument, which has a few megabytes at most.
using Fill = std::function<void(std::span<std::byte>)>;
/// A consumer calls the fill until it has had all the bytes.
using Consumer = std::function<void(const Fill&)>;

/// Gives `bytes` in one run.
inline Source source_of(std::span<const std::byte> bytes) {
  return [bytes]() mutable { return std::exchange(bytes, {}); };
}

}  // namespace tensorspan::stream
