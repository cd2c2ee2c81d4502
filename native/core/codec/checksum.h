#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace tensorspan {

enum class Algorithm : uint8_t { None, Crc32, Crc32c, Sha256, Xxh3 };

/// The names are "none", "crc32", "crc32c", "sha256" and "xxh3".
std::string_view name_of(Algorithm algorithm);
std::optional<Algorithm> find_algorithm(std::string_view name);

struct Checksum {
  Algorithm algorithm = Algorithm::None;
  /// The most significant byte comes first, as in the hex form. The bytes past the algorithm's size are zero.
  std::array<uint8_t, 32> bytes{};

  /// Makes a checksum of an algorithm of 4 or 8 bytes.
  static Checksum from_integer(Algorithm algorithm, uint64_t value);
  uint64_t as_integer() const;
  /// Parses hex in either case. Gives nothing unless `digits` has exactly the algorithm's length.
  static std::optional<Checksum> from_hex(Algorithm algorithm, std::string_view digits);
  /// The hex digits are in lower case.
  std::string hex() const;

  explicit operator bool() const { return algorithm != Algorithm::None; }
  /// Readers compare with this alone, and it is not inline, so that the fuzzer can replace it when it is linked.
  bool operator==(const Checksum&) const;
};

/// Computes a checksum a run at a time. With `Algorithm::None` a hasher does nothing.
class Hasher {
 public:
  explicit Hasher(Algorithm algorithm);
  Hasher(Hasher&&) noexcept;
  ~Hasher();

  void update(std::span<const std::byte> bytes);
  Checksum finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Computes a checksum without allocating, which suits many small inputs.
Checksum checksum_of(Algorithm algorithm, std::span<const std::byte> bytes);

}  // namespace tensorspan
