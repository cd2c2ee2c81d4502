#pragma once

#include <cstddef>
#include <span>

/// Rearrangements of the bytes of elements. Each input and output have the same size, which is a multiple of `width`.
namespace tensorspan {

/// With n elements, byte b of element i goes to b * n + i, which puts exponents together and so compresses better.
void shuffle(std::span<const std::byte> in, std::span<std::byte> out, size_t width);
void unshuffle(std::span<const std::byte> in, std::span<std::byte> out, size_t width);

/// Reverses each run of `width` bytes.
void swap_bytes(std::span<std::byte> bytes, size_t width);

}  // namespace tensorspan
