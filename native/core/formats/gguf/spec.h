#pragma once

#include "core/base/round.h"
#include "core/checkpoint/format.h"

namespace tensorspan::gguf {

inline constexpr std::string_view kMagic = "GGUF";
inline constexpr uint64_t kDefaultAlignment = 32;

inline constexpr std::string_view kArchitectureKey = "general.architecture";
inline constexpr std::string_view kAlignmentKey = "general.alignment";
inline constexpr std::string_view kSplitNumberKey = "split.no";
inline constexpr std::string_view kSplitCountKey = "split.count";
inline constexpr std::string_view kSplitTensorsKey = "split.tensors.count";
/// Spaces that fill the room which a streaming writer left for the header. The format has no other way to leave a gap.
inline constexpr std::string_view kPaddingKey = "tensorspan.padding";

/// The types of metadata, by id. The two gaps are text and arrays.
inline constexpr std::optional<DType> kValueTypes[] = {
    DType::UInt8, DType::Int8,  DType::UInt16, DType::Int16,  DType::UInt32, DType::Int32,  DType::Float32,
    DType::Bool,  std::nullopt, std::nullopt,  DType::UInt64, DType::Int64,  DType::Float64};
inline constexpr uint32_t kTextType = 8;
inline constexpr uint32_t kArrayType = 9;

// These limits are tensorspan's, for reading and writing alike. They keep metadata within what JavaScript can hold.
inline constexpr uint64_t kMaxHeaderSize = 500'000'000;
inline constexpr uint64_t kMaxValues = uint64_t{1} << 24;
/// What a key or an array counts for among the values.
inline constexpr uint64_t kContainerValues = 16;
inline constexpr uint64_t kMaxTensors = uint64_t{1} << 20;
inline constexpr size_t kMaxArrayDepth = 64;

Index read(const FilePtr& file);
std::unique_ptr<FormatWriter> create(Output& output, const WriteOptions& options);

}  // namespace tensorspan::gguf
