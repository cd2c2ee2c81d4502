#pragma once

#include <cstdint>

namespace tensorspan {

/// The next multiple of `unit`. The caller sees to it that `size + unit` does not overflow.
constexpr uint64_t round_up(uint64_t size, uint64_t unit) { return (size + unit - 1) / unit * unit; }

}  // namespace tensorspan
