#pragma once

#include <cstdint>
#include <string_view>

/// What the reader and the writer of a shard index agree on.
namespace tensorspan {

inline constexpr uint64_t kMaxIndexSize = 100'000'000;
inline constexpr std::string_view kMegaIndexFormat = "mega-sharded-index-v1";

}  // namespace tensorspan
