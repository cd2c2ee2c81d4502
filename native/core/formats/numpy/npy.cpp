#include <algorithm>

#include "core/formats/numpy/array.h"
#include "core/formats/numpy/format.h"

namespace tensorspan {
namespace numpy {
namespace {

/// What `numpy.savez` calls an array that is given no name. The file's own would make equal files differ.
constexpr std::string_view kName = "arr_0";

bool detect_npy(const FilePtr&, std::string_view start) { return start.starts_with(kMagic); }

Index read(const FilePtr& file) try {
  const Header header =
      read_header([&](uint64_t size) { return file->read(0, std::min(size, file->size()), "its header"); });
  if (!header.refusal.empty()) fail(Code::Unsupported, header.refusal);
  Index index;
  index.version = std::to_string(header.version) + ".0";
  index.structure = Value::from_item(0);
  Entry& entry = index.entries.emplace_back();
  entry.name = kName;
  describe_array(header, file->size() - header.bytes.size(), entry);
  StoredPart& part = entry.parts[0];
  part.file = file;
  part.offset = header.bytes.size();
  part.stored_size = file->size() - part.offset;
  return index;
} catch (const Error& error) {
  if (error.code() == Code::Unsupported) fail(error.code(), "Cannot read ", file->path(), ": ", error.what());
  if (error.code() != Code::Format || std::string_view(error.what()).starts_with("Cannot ")) throw;
  file->refuse(error.what());
}

[[noreturn]] void refuse_contents(std::string_view what) {
  fail(Code::Unsupported, "npy holds exactly one tensor, and cannot hold ", what, ". An .npz file can.");
}

void check_uncompressed(const Encoding& encoding) {
  if (encoding.level) fail(Code::InvalidArgument, "npy has no compress option, but npz has.");
}

class NpyWriter final : public FormatWriter {
 public:
  NpyWriter(Output& output, int version) : output_(output), version_(version) {}

  void check(const std::string&, const Description& item, const Encoding& encoding) const override {
    if (has_array_) refuse_contents("a second");
    check_uncompressed(encoding);
    check_array(kNpy.name, item, encoding);
  }

  std::vector<size_t> begin(const Contents& contents, std::span<const Planned> plan) override {
    if (plan.size() > 1) refuse_contents(std::to_string(plan.size()));
    if (contents.structure && !contents.structure->is(Value::Kind::Item)) refuse_contents("nesting or other values");
    if (!contents.metadata.children.empty())
      refuse_contents("metadata such as " + quote(contents.metadata.children[0].text));
    return {};
  }

  void add(const std::string&, const Item& item, const Encoding&, Task& task) override {
    output_.write(stored_form_of(item, version_).header);
    write_elements(item, task, [&](std::span<const std::byte> run) { output_.write(run); });
    has_array_ = true;
  }

  void add_alias(const std::string&, const std::string&) override { refuse_contents("a second name"); }

  void finish(Task& task) override {
    task.advance();
    if (!has_array_) fail(Code::Unsupported, "npy holds exactly one tensor, and there is none.");
  }

 private:
  Output& output_;
  int version_;
  bool has_array_ = false;
};

std::unique_ptr<FormatWriter> create(Output& output, const WriteOptions& options) {
  check_uncompressed(options.encoding);
  if (options.checksum.value_or(Algorithm::None) != Algorithm::None) {
    fail(Code::InvalidArgument, "npy has no checksum option.");
  }
  return std::make_unique<NpyWriter>(output, check_options(kNpy.name, options));
}

/// The writer claims structure, aliases and metadata so that `begin` sees what was saved, and refuses it by name.
Abilities npy_abilities(std::string_view) {
  return {
      .title = "npy",
      .holds_structure = true,
      .holds_aliases = true,
      .unties_aliases = false,
      .sorts_names = false,
      .holds_quantized = false,
      .holds_text = true,
      .holds_checksums = false,
      .holds_devices = false,
      .shows_metadata = true,
      .holds_metadata = [](const Value&) { return true; },
  };
}

}  // namespace
}  // namespace numpy

constinit const Format kNpy{
    .name = "npy",
    .is_written = true,
    .files = {.extension = ".npy",
              .other_extensions = {},
              .read_only_extensions = {},
              .in_folder = "model.npy",
              .comes_last = true},
    .shards = NoShards{},
    .archive_format = &kNpz,
    .detect = numpy::detect_npy,
    .read = numpy::read,
    .create = numpy::create,
    .abilities = numpy::npy_abilities,
    .choose_metadata_types = nullptr,
    .unusual_metadata_types = nullptr,
    .folder_metadata = nullptr,
    .record_main_dtype = nullptr,
    .note_differences = nullptr,
    .model_rules = nullptr,
};

}  // namespace tensorspan
