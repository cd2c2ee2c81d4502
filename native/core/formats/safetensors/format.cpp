#include "core/formats/safetensors/format.h"

#include <algorithm>
#include <cstring>

#include "core/formats/safetensors/safetensors.h"
#include "core/formats/safetensors/ties.h"

namespace tensorspan {
namespace {

/// There is no magic number, only a length and then a brace. A length that reads as text belongs to a text file.
bool detect(const FilePtr& file, std::string_view start) {
  if (start.size() <= safetensors::kLengthSize) return false;
  const auto is_control = [](unsigned char byte) { return byte < '\t' || byte == 0xff; };
  if (std::ranges::none_of(start.substr(0, safetensors::kLengthSize), is_control)) return false;
  constexpr std::string_view kSpaces = " \t\r\n";
  const size_t first = start.find_first_not_of(kSpaces, safetensors::kLengthSize);
  uint64_t length = 0;
  std::memcpy(&length, start.data(), sizeof length);
  // A brace before a NUL is that of a shard index in UTF-16 or UTF-32.
  if (first != start.npos && (start[first] != '{' || start.substr(first + 1).starts_with('\0'))) return false;
  if (length <= std::max(file->size(), safetensors::kMaxHeaderSize)) return true;
  // Any binary file may have a brace here, so one whose length is absurd must go on as JSON does.
  const size_t second = first == start.npos ? first : start.find_first_not_of(kSpaces, first + 1);
  return second != start.npos && (start[second] == '"' || start[second] == '}');
}

Abilities abilities(std::string_view) {
  return {
      .title = "safetensors",
      .holds_structure = false,
      .holds_aliases = true,
      .unties_aliases = false,
      .sorts_names = false,
      .holds_quantized = false,
      .holds_text = false,
      .holds_checksums = false,
      .holds_devices = false,
      .shows_metadata = true,
      .holds_metadata = is_text,
  };
}

}  // namespace

constinit const Format kSafetensors{
    .name = "safetensors",
    .is_written = true,
    .files = {.extension = ".safetensors",
              .other_extensions = {},
              .read_only_extensions = {},
              .in_folder = "model.safetensors",
              .comes_last = false},
    .shards = IndexedShards{.repeats_metadata = true,
                            .lists_shards = false,
                            .make_index_metadata = nullptr,
                            .claim_index_metadata = nullptr,
                            .take_index_ties = safetensors::take_index_ties},
    .archive_format = nullptr,
    .detect = detect,
    .read = safetensors::read,
    .create = safetensors::create,
    .abilities = abilities,
    .choose_metadata_types = nullptr,
    .unusual_metadata_types = nullptr,
    .folder_metadata = nullptr,
    .record_main_dtype = nullptr,
    .note_differences = nullptr,
    .model_rules = nullptr,
};

}  // namespace tensorspan
