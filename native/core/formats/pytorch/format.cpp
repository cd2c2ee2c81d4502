#include "core/formats/pytorch/format.h"

#include "core/formats/pytorch/read/containers.h"
#include "core/formats/pytorch/writer.h"
#include "core/zip/archive.h"

namespace tensorspan {
namespace {

constexpr std::string_view kOtherExtensions[] = {".pth", ".bin", ".ckpt"};
constexpr std::string_view kReadOnlyExtensions[] = {".pt2", ".ptl", ".torchscript", ".ot"};

bool detect(const FilePtr& file, std::string_view start) {
  return zip::has_magic(start) ? pytorch::is_pytorch_archive(file, start) : pytorch::has_legacy_magic(start);
}

Index read(const FilePtr& file) {
  try {
    return file->read(0, 1, "its start") == "P" ? pytorch::read_archive(file) : pytorch::read_legacy(file);
  } catch (const Error& error) {
    if (error.code() == Code::File || std::string_view(error.what()).starts_with("Cannot read ")) throw;
    fail(error.code(), "Cannot read ", file->path(), ": ", error.what());
  }
}

Abilities abilities(std::string_view) {
  return {
      .title = "PyTorch",
      .holds_structure = true,
      .holds_aliases = true,
      .unties_aliases = false,
      .sorts_names = false,
      .holds_quantized = false,
      .holds_text = false,
      .holds_checksums = true,
      .holds_devices = false,
      .shows_metadata = false,
      .holds_metadata = is_text,
  };
}

}  // namespace

constinit const Format kPyTorch{
    .name = "pytorch",
    .is_written = true,
    .files = {.extension = ".pt",
              .other_extensions = kOtherExtensions,
              .read_only_extensions = kReadOnlyExtensions,
              .in_folder = "pytorch_model.bin",
              .comes_last = true},
    .shards = IndexedShards{.repeats_metadata = true,
                            .lists_shards = false,
                            .make_index_metadata = nullptr,
                            .claim_index_metadata = nullptr,
                            .take_index_ties = nullptr},
    .archive_format = nullptr,
    .detect = detect,
    .read = read,
    .create = pytorch::create_writer,
    .abilities = abilities,
    .choose_metadata_types = nullptr,
    .unusual_metadata_types = nullptr,
    .folder_metadata = nullptr,
    .record_main_dtype = nullptr,
    .note_differences = pytorch::note_replaced_objects,
    .model_rules = nullptr,
};

}  // namespace tensorspan
