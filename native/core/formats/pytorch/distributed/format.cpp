#include "core/formats/pytorch/distributed/format.h"

#include <algorithm>

#include "core/file/path.h"
#include "core/formats/pytorch/distributed/file_names.h"
#include "core/formats/pytorch/distributed/read.h"

namespace tensorspan {
namespace pytorch::distributed {
namespace {

/// The pickle names the module of its class within this many bytes.
constexpr size_t kClassNameEnd = 80;

bool starts_as_metadata(std::string_view start) {
  return start.starts_with('\x80') && start.substr(0, kClassNameEnd).find(".checkpoint.metadata") != start.npos;
}

/// A data file has no content that sets it apart: it may start as a PyTorch, zstd or safetensors file does.
bool is_data_file(const File& file) { return rank_of_data_file(name_in_folder(file.path())).has_value(); }

bool detect(const FilePtr& file, std::string_view start) { return starts_as_metadata(start) || is_data_file(*file); }

Index read(const FilePtr& file) {
  if (!is_data_file(*file)) return read_checkpoint(file);
  file->refuse("it is one data file of a distributed checkpoint, with several archives or pieces of tensors in a row. ",
               "Give the path of its folder, or of the file ", quote(kMetadataName), " there.");
}

bool is_metadata(const std::string& path) try {
  const FilePtr file = File::open(path);
  return starts_as_metadata(file->read(0, std::min<uint64_t>(file->size(), kClassNameEnd), "its start"));
} catch (const Error&) {
  return false;
}

/// Other programs have a ".metadata" too. One that lies among data files counts whatever it holds, so that reading it
/// says what is wrong with it.
std::string find_root(const std::string& folder) {
  const auto is_data = [](const std::string& name) { return name.ends_with(kDataExtension); };
  for (const std::string& path : {folder + std::string(kMetadataName), folder + rank_metadata_name(0)}) {
    if (exists(path) && (is_metadata(path) || std::ranges::any_of(list_folder(folder), is_data))) return path;
  }
  return {};
}

std::unique_ptr<FormatWriter> create(Output&, const WriteOptions&) {
  fail(Code::Unsupported, "Distributed checkpoints are only read. Save as PyTorch or safetensors.");
}

/// The format is never written, so it holds nothing.
Abilities abilities(std::string_view) {
  return {
      .title = "torch.distributed.checkpoint",
      .holds_structure = false,
      .holds_aliases = false,
      .unties_aliases = false,
      .sorts_names = false,
      .holds_quantized = false,
      .holds_text = false,
      .holds_checksums = false,
      .holds_devices = false,
      .shows_metadata = false,
      .holds_metadata = [](const Value&) { return false; },
  };
}

}  // namespace
}  // namespace pytorch::distributed

constinit const Format kPyTorchDistributed{
    .name = "pytorch-distributed",
    .is_written = false,
    .files = {.extension = pytorch::distributed::kDataExtension,
              .other_extensions = {},
              .read_only_extensions = {},
              .in_folder = pytorch::distributed::kMetadataName,
              .comes_last = false},
    .shards = FolderShards{.find_root = pytorch::distributed::find_root},
    .archive_format = nullptr,
    .detect = pytorch::distributed::detect,
    .read = pytorch::distributed::read,
    .create = pytorch::distributed::create,
    .abilities = pytorch::distributed::abilities,
    .choose_metadata_types = nullptr,
    .unusual_metadata_types = nullptr,
    .folder_metadata = nullptr,
    .record_main_dtype = nullptr,
    .note_differences = nullptr,
    .model_rules = nullptr,
};

}  // namespace tensorspan
