#include "core/formats/ztensor/format.h"

#include "core/formats/ztensor/manifest.h"
#include "core/formats/ztensor/write/writer.h"

namespace tensorspan {
namespace ztensor {
namespace {

bool detect(const FilePtr&, std::string_view start) {
  // Half the magic, so that a later version, or a file whose line ends were converted, is refused by name.
  return start.starts_with(kMagic2.substr(0, 4)) || (start.starts_with("ZTEN") && start.size() >= kMagicSize &&
                                                     start.find_first_not_of("0123456789", 4) >= kMagicSize);
}

Index read(const FilePtr& file) {
  try {
    const std::string magic = file->read(0, kMagicSize, "its magic number");
    if (magic == kMagic2) return read_version2(file);
    if (magic == kMagic1) return read_version1(file);
    if (magic == kMagic0) return read_version0(file);
    fail(Code::Format, "it starts with ", quote(magic), ", which is no zTensor version from 0.1 to 2.");
  } catch (const Error& error) {
    if (error.code() != Code::Format || std::string_view(error.what()).starts_with("Cannot read ")) throw;
    file->refuse(error.what());
  }
}

Version version_to_write(std::string_view version) {
  if (version.empty() || version == "2" || version == "2.0") return Version::V2;
  if (version == "1.2" || version == "1.2.0") return Version::V1_2;
  if (version == "1.1" || version == "1.1.0") return Version::V1_1;
  fail(Code::InvalidArgument, "The version of a zTensor file must be 1.1, 1.2 or 2; got ", quote(version), ".");
}

std::unique_ptr<FormatWriter> create(Output& output, const WriteOptions& options) {
  const Version version = version_to_write(options.version);
  return version == Version::V2 ? create_version2(output, options) : create_version1(output, options, version);
}

Abilities abilities(std::string_view name) {
  const Version version = version_to_write(name);
  const bool is_version2 = version == Version::V2;
  return {
      .title = is_version2 ? "zTensor 2" : "zTensor 1",
      .holds_structure = false,
      .holds_aliases = is_version2,
      .unties_aliases = is_version2,
      .sorts_names = is_version2,
      .holds_quantized = is_version2,
      .holds_text = false,
      .holds_checksums = true,
      .holds_devices = false,
      .shows_metadata = true,
      .holds_metadata = version == Version::V1_1 ? is_text : holds_attribute,
  };
}

/// zTensor calls a shard `<stem>-<name>.zt`, after the root `<stem>.zt`.
bool is_shard(const std::string& name, const std::set<std::string>& checkpoints) {
  if (!name.ends_with(".zt")) return false;
  for (size_t dash = name.find('-'); dash != std::string::npos; dash = name.find('-', dash + 1)) {
    if (checkpoints.contains(name.substr(0, dash) + ".zt")) return true;
  }
  return false;
}

}  // namespace
}  // namespace ztensor

constinit const Format kZTensor{
    .name = "ztensor",
    .is_written = true,
    .files = {.extension = ".zt",
              .other_extensions = {},
              .read_only_extensions = {},
              .in_folder = "model.zt",
              .comes_last = false},
    .shards = OwnShards{.is_shard = ztensor::is_shard},
    .archive_format = nullptr,
    .detect = ztensor::detect,
    .read = ztensor::read,
    .create = ztensor::create,
    .abilities = ztensor::abilities,
    .choose_metadata_types = nullptr,
    .unusual_metadata_types = nullptr,
    .folder_metadata = nullptr,
    .record_main_dtype = nullptr,
    .note_differences = nullptr,
    .model_rules = nullptr,
};

}  // namespace tensorspan
