#pragma once

#include <cstdint>
#include <string_view>

namespace tensorspan::pytorch {

/// The member, in the archive's folder, that has the metadata as a JSON object of strings. PyTorch never looks at it.
inline constexpr std::string_view kMetadataMember = "tensorspan/metadata.json";
inline constexpr uint64_t kMaxMetadataSize = 100'000'000;

}  // namespace tensorspan::pytorch
