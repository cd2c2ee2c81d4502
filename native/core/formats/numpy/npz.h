#pragma once

#include "core/checkpoint/format.h"

namespace tensorspan::numpy {

inline constexpr std::string_view kMemberSuffix = ".npy";
/// Metadata is a JSON object. It follows this in the archive's comment, where `numpy.load` does not look.
inline constexpr std::string_view kCommentPrefix = "tensorspan:";
/// The uint8 array that has the JSON instead, when that is too long for a comment.
inline constexpr std::string_view kMetadataName = "tensorspan.metadata";
/// The key of the metadata whose value is a JSON list of the text arrays that were saved as lists.
inline constexpr std::string_view kListsKey = "tensorspan.lists";
inline constexpr uint64_t kMaxMetadataSize = 100'000'000;

Index read_npz(const FilePtr& file);
std::unique_ptr<FormatWriter> create_npz(Output& output, const WriteOptions& options);

}  // namespace tensorspan::numpy
