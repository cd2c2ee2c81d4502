#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "core/codec/checksum.h"
#include "core/codec/crc32c.h"
#include "core/codec/shuffle.h"
#include "core/codec/zstd.h"

namespace tensorspan {
namespace {

using Bytes = std::vector<std::byte>;

std::span<const std::byte> bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }

/// Byte i is i modulo 251.
Bytes ramp(size_t size) {
  Bytes bytes(size);
  std::byte* out = bytes.data();
  for (size_t at = 0; at < size; ++at) out[at] = static_cast<std::byte>(at % 251);
  return bytes;
}

Bytes compressed(std::span<const std::byte> bytes, bool with_checksum = false) {
  Bytes frame;
  zstd::compress(bytes, 1, with_checksum, frame);
  return frame;
}

std::string refusal(std::span<const std::byte> stored, size_t size) {
  Bytes out(size);
  Task task;
  try {
    zstd::decompress(stored, out, task);
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), Code::Format);
    return error.what();
  }
  return "accepted";
}

TEST(Checksum, MatchesThePublishedVectors) {
  EXPECT_EQ(checksum_of(Algorithm::Crc32, bytes_of("123456789")).hex(), "cbf43926");
  EXPECT_EQ(checksum_of(Algorithm::Crc32c, bytes_of("123456789")).hex(), "e3069283");
  EXPECT_EQ(checksum_of(Algorithm::Crc32c, Bytes(32)).hex(), "8a9136aa");
  EXPECT_EQ(checksum_of(Algorithm::Xxh3, {}).hex(), "2d06800538d394c2");
  EXPECT_EQ(checksum_of(Algorithm::Sha256, bytes_of("abc")).hex(),
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

TEST(Checksum, MatchesOtherImplementationsOnLongInputHoweverItIsSplit) {
  const Bytes bytes = ramp(100'003);
  const std::pair<Algorithm, std::string_view> expected[] = {
      {Algorithm::Crc32, "bce3a8c1"},
      {Algorithm::Crc32c, "caa08a5c"},
      {Algorithm::Xxh3, "acf33ba3cf61e369"},
      {Algorithm::Sha256, "635e9a7d2f64ce04a46b1503cbe287b8721795f215f4b8cf24b256908acaab1a"}};
  std::mt19937 random(1);
  for (const auto& [algorithm, digits] : expected) {
    EXPECT_EQ(checksum_of(algorithm, bytes).hex(), digits);
    Hasher hasher(algorithm);
    for (std::span<const std::byte> left = bytes; !left.empty();) {
      const size_t size = std::min<size_t>(left.size(), random() % (size_t{1} << random() % 16));
      hasher.update(left.first(size));
      hasher.update({});
      left = left.subspan(size);
    }
    EXPECT_EQ(hasher.finish().hex(), digits);
  }
}

TEST(Checksum, Crc32cIsTheSameWithAndWithoutTheInstruction) {
  const Bytes bytes = ramp(40'000);
  for (const size_t size : {0, 1, 7, 8, 9, 12'287, 12'288, 12'289, 24'576, 39'997}) {
    const auto run = std::span(bytes).subspan(3, size);
    EXPECT_EQ(crc32c(77, run), crc32c_portable(77, run)) << size;
  }
}

TEST(Checksum, ReadsHexOfTheRightLengthOnly) {
  EXPECT_EQ(Checksum::from_hex(Algorithm::Crc32, "0A1b2C3d"), Checksum::from_integer(Algorithm::Crc32, 0x0a1b2c3d));
  EXPECT_EQ(Checksum::from_hex(Algorithm::Xxh3, "ff00000000000001")->as_integer(), 0xff00000000000001);
  for (const char* digits : {"", "a1b2c3d", "0a1b2c3d4e", "0x1b2c3d", "-a1b2c3d", "0a1b2c3g"}) {
    EXPECT_EQ(Checksum::from_hex(Algorithm::Crc32, digits), std::nullopt) << digits;
  }
}

TEST(Shuffle, GroupsBytesByTheirPlaceInTheElement) {
  for (const size_t width : {1, 2, 3, 4, 8, 16}) {
    for (const size_t count : {0, 1, 15, 16, 67}) {
      const Bytes plain = ramp(width * count);
      Bytes expected, shuffled(plain.size()), restored(plain.size()), swapped = plain;
      for (size_t at = 0; at < plain.size(); ++at) expected.push_back(plain[at % count * width + at / count]);
      tensorspan::shuffle(plain, shuffled, width);
      unshuffle(shuffled, restored, width);
      EXPECT_EQ(shuffled, expected);
      EXPECT_EQ(restored, plain);
      swap_bytes(swapped, width);
      for (size_t at = 0; at < plain.size(); ++at) ASSERT_EQ(swapped[at], plain[at - at % width * 2 + width - 1]);
    }
  }
}

/// Above 8 MiB the decoder works in steps.
class Zstd : public testing::TestWithParam<size_t> {};
INSTANTIATE_TEST_SUITE_P(Sizes, Zstd, testing::Values(5000, 9'000'000));

TEST_P(Zstd, DecodesFramesInARowAndCountsTheirBytes) {
  const Bytes plain = ramp(GetParam());
  const std::span<const std::byte> rest = std::span(plain).subspan(1000);
  Bytes stored = compressed(std::span(plain).first(1000));
  const auto produce = [&](const zstd::Sink& sink) {
    sink(rest.first(7));
    sink(rest.subspan(7));
  };
  zstd::compress_stream(rest.size(), 3, produce,
                        [&](auto run) { stored.insert(stored.end(), run.begin(), run.end()); });
  Bytes out(plain.size());
  Task task;
  zstd::decompress(stored, out, task);
  EXPECT_TRUE(out == plain);
  EXPECT_EQ(task.done_bytes, plain.size());
  EXPECT_EQ(zstd::decoded_size(stream::source_of(stored), plain.size()), plain.size());
  EXPECT_THROW(zstd::decoded_size(stream::source_of(stored), plain.size() - 1), Error);
  EXPECT_THROW(zstd::decoded_size(stream::source_of(std::span(stored).first(stored.size() - 1)), plain.size()), Error);
}

TEST_P(Zstd, SaysWhatIsWrongWithDamagedData) {
  const size_t size = GetParam();
  Bytes stored = compressed(ramp(size), true);
  const auto npos = std::string::npos;
  EXPECT_NE(refusal(stored, size - 1).find("more than"), npos);
  EXPECT_NE(refusal(stored, size + 1).find("bytes, not"), npos);
  EXPECT_NE(refusal(std::span(stored).first(stored.size() / 2), size).find("ends early"), npos);
  EXPECT_NE(refusal(bytes_of("not a frame at all"), size).find("damaged"), npos);
  EXPECT_NE(refusal({}, size).find("decodes to 0 bytes"), npos);
  stored.back() ^= std::byte{1};
  EXPECT_NE(refusal(stored, size).find("checksum"), npos);
}

TEST_P(Zstd, BoundsEvenTheDensestData) {
  EXPECT_GE(zstd::decoded_bound(compressed(Bytes(GetParam())).size()), GetParam());
  EXPECT_GT(zstd::decoded_bound(UINT64_MAX), UINT64_MAX / 2);
}

TEST_P(Zstd, StopsWhenCancelled) {
  Bytes out(GetParam());
  Task task;
  task.is_cancelled = true;
  EXPECT_THROW(zstd::decompress(compressed(out), out, task), Error);
}

}  // namespace
}  // namespace tensorspan
