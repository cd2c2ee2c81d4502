#pragma once

#include <cstdint>
#include <string_view>

/// The constants of MEGA version 1, and our limits. docs/formats/mega.md describes the file.
namespace tensorspan::mega {

inline constexpr std::string_view kMagic = "MEGA";
inline constexpr std::string_view kSidecarMagic = "MGKV";
inline constexpr std::string_view kOverlayMagic = "MGTF";
inline constexpr uint32_t kVersion = 1;
/// Where writers start the payload unless told otherwise.
inline constexpr uint64_t kPayloadAlignment = 4096;
/// The one value of `key::kTensorInfo` that megatensors loads.
inline constexpr std::string_view kSelfDescribing = "self_describing";
/// An overlay's trailer, which ends the file and starts with its magic.
inline constexpr uint64_t kTrailerSize = 68;
inline constexpr uint64_t kChunkRecordSize = 88;

inline constexpr uint64_t kMaxHeaderSize = uint64_t{256} << 20;
/// A one-byte element becomes a whole `Value`, so the header's size alone is too loose a bound.
inline constexpr uint64_t kMaxMetadataValues = 4'000'000;
inline constexpr size_t kMaxArrayDepth = 32;

inline constexpr std::string_view kRawDense = "raw_dense";
inline constexpr std::string_view kChunkedRawDense = "chunked_raw_dense";

/// Bits of a tensor's or a chunk's flags.
inline constexpr uint32_t kCompressed = 1;
inline constexpr uint32_t kShuffled = 2;
inline constexpr uint32_t kZstd = 1;

namespace key {
inline constexpr std::string_view kAlignment = "general.alignment";
inline constexpr std::string_view kTensorInfo = "mega.tensor_info.format";
/// Each table has a ".count" and a ".format".
inline constexpr std::string_view kChunks = "mega.chunk_directory";
inline constexpr std::string_view kSegments = "mega.segment_directory";
inline constexpr std::string_view kExperts = "mega.moe.expert_table";
inline constexpr std::string_view kExpertBound = "mega.moe.n_experts";
inline constexpr std::string_view kPayloadCrc32 = "mega.hash.payload.crc32";
inline constexpr std::string_view kPayloadSha256 = "mega.hash.payload.sha256";
inline constexpr std::string_view kContainer = "tensorplay.container";
inline constexpr std::string_view kNesting = "tensorplay.layout";
inline constexpr std::string_view kByteOrder = "tensorplay.byteorder";
inline constexpr std::string_view kDevices = "tensorplay.tensor_devices";
inline constexpr std::string_view kChecksum = "tensorplay.checksum";
inline constexpr std::string_view kChecksums = "tensorplay.tensor_checksums";
}  // namespace key

}  // namespace tensorspan::mega
