#include "core/codec/crc32c.h"

#include <array>
#include <cstring>

#ifdef __x86_64__
#include <nmmintrin.h>
#endif

namespace tensorspan {
namespace {

// Polynomials are reflected: the top bit is x^0.
constexpr uint32_t kPolynomial = 0x82f63b78;
constexpr uint32_t kOne = 0x80000000;

constexpr uint32_t multiply(uint32_t a, uint32_t b) {
  uint32_t product = 0;
  for (; a != 0; a <<= 1) {
    if (a & kOne) product ^= b;
    b = (b >> 1) ^ (b & 1 ? kPolynomial : 0);
  }
  return product;
}

/// Advances a remainder over `kBytes` zeros, a power of two.
template <size_t kBytes>
uint32_t skip(uint32_t remainder) {
  static constexpr auto kTables = [] {
    uint32_t factor = kOne >> 8;
    for (size_t bytes = 1; bytes < kBytes; bytes *= 2) factor = multiply(factor, factor);
    std::array<std::array<uint32_t, 256>, 4> tables{};
    for (unsigned place = 0; place < 4; ++place) {
      for (uint32_t byte = 0; byte < 256; ++byte) tables[place][byte] = multiply(byte << 8 * place, factor);
    }
    return tables;
  }();
  return kTables[0][remainder & 255] ^ kTables[1][remainder >> 8 & 255] ^ kTables[2][remainder >> 16 & 255] ^
         kTables[3][remainder >> 24];
}

template <typename Word>
Word load(const std::byte* at) {
  Word word;
  std::memcpy(&word, at, sizeof word);
  return word;
}

#ifdef __x86_64__
[[gnu::target("sse4.2")]] uint32_t crc32c_sse42(uint32_t crc, std::span<const std::byte> bytes) {
  // One instruction can start each cycle but takes three, so three lanes run side by side and are then joined.
  constexpr size_t kLane = 4096;
  const std::byte* at = bytes.data();
  size_t left = bytes.size();
  uint64_t first = ~crc;
  for (; left >= 3 * kLane; at += 3 * kLane, left -= 3 * kLane) {
    uint64_t second = 0;
    uint64_t third = 0;
    for (size_t offset = 0; offset < kLane; offset += 8) {
      first = _mm_crc32_u64(first, load<uint64_t>(at + offset));
      second = _mm_crc32_u64(second, load<uint64_t>(at + kLane + offset));
      third = _mm_crc32_u64(third, load<uint64_t>(at + 2 * kLane + offset));
    }
    first = skip<kLane>(skip<kLane>(first) ^ second) ^ third;
  }
  for (; left >= 8; at += 8, left -= 8) first = _mm_crc32_u64(first, load<uint64_t>(at));
  for (; left > 0; ++at, --left) first = _mm_crc32_u8(first, load<uint8_t>(at));
  return ~static_cast<uint32_t>(first);
}
#endif

}  // namespace

uint32_t crc32c_portable(uint32_t crc, std::span<const std::byte> bytes) {
  const std::byte* at = bytes.data();
  size_t left = bytes.size();
  crc = ~crc;
  for (; left >= 8; at += 8, left -= 8) crc = skip<8>(crc ^ load<uint32_t>(at)) ^ skip<4>(load<uint32_t>(at + 4));
  for (; left > 0; ++at, --left) crc = skip<1>(crc ^ load<uint8_t>(at));
  return ~crc;
}

uint32_t crc32c(uint32_t crc, std::span<const std::byte> bytes) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("sse4.2")) return crc32c_sse42(crc, bytes);
#endif
  return crc32c_portable(crc, bytes);
}

}  // namespace tensorspan
