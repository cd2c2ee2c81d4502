#include "core/codec/shuffle.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace tensorspan {
namespace {

/// Passes the common widths as constants, which lets the compiler vectorize the loops over them.
template <typename Work>
void with_width(size_t width, Work work) {
  if (width == 2) return work(std::integral_constant<size_t, 2>{});
  if (width == 4) return work(std::integral_constant<size_t, 4>{});
  if (width == 8) return work(std::integral_constant<size_t, 8>{});
  work(width);
}

template <typename Width>
void split(const std::byte* __restrict in, std::byte* __restrict out, size_t count, Width width) {
  // The planes do not overlap, which the compiler cannot tell.
#ifndef __clang__
#pragma GCC ivdep
#endif
  for (size_t element = 0; element < count; ++element) {
    for (size_t byte = 0; byte < width; ++byte) out[byte * count + element] = in[element * width + byte];
  }
}

template <typename Width>
void join(const std::byte* __restrict in, std::byte* __restrict out, size_t count, Width width) {
  for (size_t element = 0; element < count; ++element) {
    for (size_t byte = 0; byte < width; ++byte) out[element * width + byte] = in[byte * count + element];
  }
}

template <typename Word, typename Swap>
void swap_words(std::span<std::byte> bytes, Swap swap) {
  for (size_t at = 0; at < bytes.size(); at += sizeof(Word)) {
    Word word;
    std::memcpy(&word, bytes.data() + at, sizeof word);
    word = swap(word);
    std::memcpy(bytes.data() + at, &word, sizeof word);
  }
}

}  // namespace

void shuffle(std::span<const std::byte> in, std::span<std::byte> out, size_t width) {
  with_width(width, [&](auto known) { split(in.data(), out.data(), in.size() / width, known); });
}

void unshuffle(std::span<const std::byte> in, std::span<std::byte> out, size_t width) {
  with_width(width, [&](auto known) { join(in.data(), out.data(), in.size() / width, known); });
}

void swap_bytes(std::span<std::byte> bytes, size_t width) {
  if (width < 2) return;
  if (width == 2) return swap_words<uint16_t>(bytes, [](uint16_t word) { return __builtin_bswap16(word); });
  if (width == 4) return swap_words<uint32_t>(bytes, [](uint32_t word) { return __builtin_bswap32(word); });
  if (width == 8) return swap_words<uint64_t>(bytes, [](uint64_t word) { return __builtin_bswap64(word); });
  for (size_t at = 0; at < bytes.size(); at += width) std::ranges::reverse(bytes.subspan(at, width));
}

}  // namespace tensorspan
