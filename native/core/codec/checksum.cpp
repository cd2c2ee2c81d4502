#include "core/codec/checksum.h"

// The interface that replaces OpenSSL's low-level one allocates, reads a configuration and links in megabytes.
#define OPENSSL_SUPPRESS_DEPRECATED
#define XXH_INLINE_ALL
#include <libdeflate.h>
#include <openssl/sha.h>
#include <xxhash.h>

#include <charconv>

#include "core/codec/crc32c.h"
#include "core/codec/xxh3_avx2.h"

namespace tensorspan {
namespace {

struct AlgorithmInfo {
  std::string_view name;
  size_t size;
};

/// Indexed by `Algorithm`.
constexpr AlgorithmInfo kAlgorithms[] = {{"none", 0}, {"crc32", 4}, {"crc32c", 4}, {"sha256", 32}, {"xxh3", 8}};

size_t size_of(Algorithm algorithm) { return kAlgorithms[static_cast<size_t>(algorithm)].size; }

bool has_avx2() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx2");
#else
  return false;
#endif
}

class Digest {
 public:
  explicit Digest(Algorithm algorithm) : algorithm_(algorithm) {
    if (algorithm == Algorithm::Sha256) SHA256_Init(&sha256_);
    if (algorithm == Algorithm::Xxh3) XXH3_64bits_reset(&xxh3_);
  }

  void update(std::span<const std::byte> bytes) {
    // libdeflate takes a null pointer as a request to start over.
    if (bytes.empty()) return;
    switch (algorithm_) {
      case Algorithm::None:
        break;
      case Algorithm::Crc32:
        crc_ = libdeflate_crc32(crc_, bytes.data(), bytes.size());
        break;
      case Algorithm::Crc32c:
        crc_ = crc32c(crc_, bytes);
        break;
      case Algorithm::Sha256:
        SHA256_Update(&sha256_, bytes.data(), bytes.size());
        break;
      case Algorithm::Xxh3:
        if (has_avx2()) return xxh3_avx2::update(&xxh3_, bytes.data(), bytes.size());
        XXH3_64bits_update(&xxh3_, bytes.data(), bytes.size());
    }
  }

  Checksum finish() {
    if (algorithm_ == Algorithm::Xxh3) return Checksum::from_integer(algorithm_, XXH3_64bits_digest(&xxh3_));
    if (algorithm_ != Algorithm::Sha256) return Checksum::from_integer(algorithm_, crc_);
    Checksum checksum{.algorithm = algorithm_};
    SHA256_Final(checksum.bytes.data(), &sha256_);
    return checksum;
  }

 private:
  Algorithm algorithm_;
  uint32_t crc_ = 0;
  SHA256_CTX sha256_;
  XXH3_state_t xxh3_;
};

}  // namespace

std::string_view name_of(Algorithm algorithm) { return kAlgorithms[static_cast<size_t>(algorithm)].name; }

std::optional<Algorithm> find_algorithm(std::string_view name) {
  for (size_t at = 0; at < std::size(kAlgorithms); ++at) {
    if (kAlgorithms[at].name == name) return static_cast<Algorithm>(at);
  }
  return std::nullopt;
}

Checksum Checksum::from_integer(Algorithm algorithm, uint64_t value) {
  Checksum checksum{.algorithm = algorithm};
  for (size_t at = size_of(algorithm); at-- > 0; value >>= 8) checksum.bytes[at] = static_cast<uint8_t>(value);
  return checksum;
}

uint64_t Checksum::as_integer() const {
  uint64_t value = 0;
  for (size_t at = 0; at < size_of(algorithm); ++at) value = value << 8 | bytes[at];
  return value;
}

std::optional<Checksum> Checksum::from_hex(Algorithm algorithm, std::string_view digits) {
  if (digits.size() != 2 * size_of(algorithm)) return std::nullopt;
  Checksum checksum{.algorithm = algorithm};
  for (size_t at = 0; at < size_of(algorithm); ++at) {
    const char* pair = digits.data() + 2 * at;
    if (std::from_chars(pair, pair + 2, checksum.bytes[at], 16).ptr != pair + 2) return std::nullopt;
  }
  return checksum;
}

std::string Checksum::hex() const {
  std::string digits(2 * size_of(algorithm), '0');
  for (size_t at = 0; at < digits.size(); ++at) digits[at] = "0123456789abcdef"[bytes[at / 2] >> (at % 2 ? 0 : 4) & 15];
  return digits;
}

bool Checksum::operator==(const Checksum&) const = default;

struct Hasher::State : Digest {
  using Digest::Digest;
};

Hasher::Hasher(Algorithm algorithm)
    : state_(algorithm == Algorithm::None ? nullptr : std::make_unique<State>(algorithm)) {}
Hasher::Hasher(Hasher&&) noexcept = default;
Hasher::~Hasher() = default;

void Hasher::update(std::span<const std::byte> bytes) {
  if (state_) state_->update(bytes);
}

Checksum Hasher::finish() { return state_ ? state_->finish() : Checksum{}; }

Checksum checksum_of(Algorithm algorithm, std::span<const std::byte> bytes) {
  if (algorithm == Algorithm::Xxh3) {
    return Checksum::from_integer(
        algorithm, has_avx2() ? xxh3_avx2::hash(bytes.data(), bytes.size()) : XXH3_64bits(bytes.data(), bytes.size()));
  }
  Digest digest(algorithm);
  digest.update(bytes);
  return digest.finish();
}

}  // namespace tensorspan
