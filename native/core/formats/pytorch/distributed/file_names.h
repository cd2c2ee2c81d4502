#pragma once

#include <charconv>
#include <optional>
#include <string>

/// How the files of a distributed checkpoint are named.
namespace tensorspan::pytorch::distributed {

inline constexpr std::string_view kMetadataName = ".metadata";
inline constexpr std::string_view kDataExtension = ".distcp";

/// Ranks that save without collectives each write metadata of their own.
inline std::string rank_metadata_name(uint32_t rank) { return "__" + std::to_string(rank).append(kMetadataName); }

/// The number after the "__" that `name` starts with.
inline std::optional<uint32_t> leading_rank(std::string_view name) {
  uint32_t rank = 0;
  if (!name.starts_with("__")) return {};
  if (std::from_chars(name.data() + 2, name.data() + name.size(), rank).ec != std::errc{}) return {};
  return rank;
}

/// Gives 3 for "__3.metadata".
inline std::optional<uint32_t> rank_of_metadata(std::string_view name) {
  const std::optional<uint32_t> rank = leading_rank(name);
  return rank && name == rank_metadata_name(*rank) ? rank : std::nullopt;
}

/// Gives 3 for "__3_0.distcp".
inline std::optional<uint32_t> rank_of_data_file(std::string_view name) {
  return name.ends_with(kDataExtension) ? leading_rank(name) : std::nullopt;
}

}  // namespace tensorspan::pytorch::distributed
