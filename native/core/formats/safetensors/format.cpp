#include "core/formats/safetensors/format.h"

#include <algorithm>

#include "core/formats/safetensors/safetensors.h"
#include "core/formats/safetensors/ties.h"

namespace tensorspan {
namespace {

/// There is no magic number, only a length and then a brace. A length that reads as text belongs to a text file.
bool detect(const FilePtr&, std::string_view start) {
  if (start.size() <= safetensors::kLengthSize) return false;
  const auto is_control = [](unsigned char byte) { return byte < '\t' || byte == 0xff; };
  if (std::ranges::none_of(start.substr(0, safetensors::kLengthSize), is_control)) return false;
  const size_t first = start.find_first_not_of(" \t\r\n", safetensors::kLengthSize);
  // A brace before a NUL is that of a shard index in UTF-16 or UTF-32.
  return first == start.npos || (start[first] == '{' && !start.substr(first + 1).starts_with('\0'));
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
