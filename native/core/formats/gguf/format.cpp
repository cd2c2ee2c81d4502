#include "core/formats/gguf/format.h"

#include "core/formats/gguf/file_type.h"
#include "core/formats/gguf/given_metadata.h"
#include "core/formats/gguf/metadata.h"
#include "core/formats/gguf/model_types.h"
#include "core/formats/gguf/spec.h"

namespace tensorspan {
namespace {

bool detect(const FilePtr&, std::string_view start) { return start.starts_with(gguf::kMagic); }

Abilities abilities(std::string_view) {
  return {
      .title = "GGUF",
      .holds_structure = false,
      .holds_aliases = false,
      .unties_aliases = false,
      .sorts_names = false,
      .holds_quantized = true,
      .holds_text = false,
      .holds_checksums = false,
      .holds_devices = false,
      .shows_metadata = true,
      .holds_metadata = gguf::holds,
  };
}

constexpr ModelRules kLlamaCppRules{.choose_changes = gguf::choose_model_types,
                                    .type_given_metadata = gguf::type_given_metadata};

}  // namespace

constinit const Format kGguf{
    .name = "gguf",
    .is_written = true,
    .files = {.extension = ".gguf",
              .other_extensions = {},
              .read_only_extensions = {},
              .in_folder = "model.gguf",
              .comes_last = false},
    .shards = SplitShards{},
    .archive_format = nullptr,
    .detect = detect,
    .read = gguf::read,
    .create = gguf::create,
    .abilities = abilities,
    .choose_metadata_types = gguf::choose_types,
    .unusual_metadata_types = gguf::unusual_types,
    .folder_metadata = nullptr,
    .record_main_dtype = gguf::set_file_type,
    .note_differences = nullptr,
    .model_rules = &kLlamaCppRules,
};

}  // namespace tensorspan
