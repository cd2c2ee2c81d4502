#include "core/formats/mega/format.h"

#include "core/formats/mega/metadata.h"
#include "core/formats/mega/model.h"
#include "core/formats/mega/read.h"
#include "core/formats/mega/shard_index.h"
#include "core/formats/mega/spec.h"
#include "core/formats/mega/write.h"

namespace tensorspan {
namespace {

/// A sidecar is claimed too, so that it is refused for what it is.
bool detect(const FilePtr&, std::string_view start) {
  return start.starts_with(mega::kMagic) || start.starts_with(mega::kSidecarMagic);
}

Abilities abilities(std::string_view) {
  return {
      .title = "MEGA",
      .holds_structure = true,
      .holds_aliases = false,
      .unties_aliases = false,
      .sorts_names = false,
      .holds_quantized = false,
      .holds_text = false,
      .holds_checksums = true,
      .holds_devices = true,
      .shows_metadata = true,
      .holds_metadata = mega::holds_metadata,
  };
}

}  // namespace

constinit const Format kMega{
    .name = "mega",
    .is_written = true,
    .files = {.extension = ".mega",
              .other_extensions = {},
              .read_only_extensions = {},
              .in_folder = "model.mega",
              .comes_last = false},
    .shards = IndexedShards{.repeats_metadata = false,
                            .lists_shards = true,
                            .make_index_metadata = mega::make_index_metadata,
                            .claim_index_metadata = mega::claim_index_metadata,
                            .take_index_ties = nullptr},
    .archive_format = nullptr,
    .detect = detect,
    .read = mega::read,
    .create = mega::create,
    .abilities = abilities,
    .choose_metadata_types = nullptr,
    .unusual_metadata_types = nullptr,
    .folder_metadata = mega::model_metadata,
    .record_main_dtype = nullptr,
    .note_differences = nullptr,
    .model_rules = nullptr,
};

}  // namespace tensorspan
