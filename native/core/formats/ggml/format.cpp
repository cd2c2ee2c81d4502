// GGML, GGMF and GGJT, with LLaMA's header. Other models put other fields after the same magic numbers.
#include "core/formats/ggml/format.h"

#include <array>
#include <unordered_set>

#include "core/formats/gguf/spec.h"
#include "core/formats/gguf/tensors.h"
#include "core/value/typed.h"

namespace tensorspan {
namespace {

using gguf::Cursor;
using gguf::TensorType;

constexpr std::string_view kPlainMagic = "lmgg";
constexpr std::string_view kScoredMagic = "fmgg";
constexpr std::string_view kAlignedMagic = "tjgg";
constexpr std::string_view kHyperparameters[] = {"n_vocab", "n_embd", "n_mult", "n_head", "n_layer", "n_rot", "ftype"};
constexpr uint64_t kAlignment = 32;
constexpr uint32_t kMaxNameLength = 65535;

/// Before GGJT 3 these had float32 scales, or have since been retired. Their sizes let the rest of a file be listed.
constexpr TensorType kFormerTypes[] = {
    {2, "q4_0", 32, 20}, {3, "q4_1", 32, 24}, {4, "q4_2", 16, 10}, {5, "q4_3", 16, 12}, {8, "q8_0", 32, 36}};

struct Container {
  /// As `Index::version`.
  std::string name = "ggml";
  bool has_scores = false;
  /// 0 for the two older containers.
  uint32_t ggjt_version = 0;
};

Container read_container(Cursor& cursor) {
  const std::string magic(cursor.bytes(4));
  if (magic == kPlainMagic) return {};
  const bool is_ggjt = magic == kAlignedMagic;
  const uint32_t version = cursor.u32();
  const std::string name = (is_ggjt ? "ggjt " : "ggmf ") + std::to_string(version);
  if (version < 1 || version > (is_ggjt ? 3U : 1U)) {
    fail(Code::Format, "its version is ", name, ", and tensorspan reads ggmf 1 and ggjt 1 to 3.");
  }
  return {name, true, is_ggjt ? version : 0};
}

Value read_metadata(Cursor& cursor, bool has_scores) {
  Value metadata = Value::of(Value::Kind::Dict);
  for (const std::string_view key : kHyperparameters) {
    metadata.append(std::string(key), number_at(cursor.bytes(4).data(), DType::UInt32));
  }
  const uint64_t count = *metadata.find("n_vocab")->as_uint();
  cursor.check_count(count, has_scores ? 8 : 4, "tokens");
  if (count > gguf::kMaxValues / 4) fail(Code::Format, "it has ", count, " tokens, which is over the limit.");
  std::string tokens;
  std::string scores;
  for (uint64_t left = count; left > 0; --left) {
    const uint32_t length = cursor.u32();
    if (cursor.position() + length > gguf::kMaxHeaderSize) fail(Code::Format, "it has a token of ", length, " bytes.");
    append_packed_text(tokens, cursor.bytes(length));
    if (has_scores) scores += cursor.bytes(sizeof(float));
  }
  metadata.append("tokenizer.ggml.tokens", packed_texts(count, std::move(tokens)));
  if (has_scores) metadata.append("tokenizer.ggml.scores", packed_numbers(DType::Float32, std::move(scores)));
  return metadata;
}

void read_tensor(Cursor& cursor, const FilePtr& file, const Container& container, Entry& entry) {
  const uint32_t rank = cursor.u32();
  const uint32_t length = cursor.u32();
  const uint32_t id = cursor.u32();
  entry.shape = gguf::read_shape(cursor, rank);
  if (length > kMaxNameLength) fail(Code::Format, "a tensor has a name of ", length, " bytes.");
  entry.name = cursor.bytes(length);
  if (!is_utf8(entry.name)) fail(Code::Format, "its name is not UTF-8.");

  const TensorType* former = std::ranges::find(kFormerTypes, id, &TensorType::id);
  const bool is_former = container.ggjt_version < 3 && former != std::end(kFormerTypes);
  const std::optional<TensorType> type = is_former ? *former : gguf::find_tensor_type(id);
  if (!type) fail(Code::Format, "its type has the unknown id ", id, ", so the next tensor cannot be found.");
  const uint64_t offset = round_up(cursor.position(), container.ggjt_version > 0 ? kAlignment : 1);
  gguf::locate_tensor(entry, *type, file, offset, false);
  // GGJT 2 changed the order of the elements in every block.
  if (is_former || (!type->dtype && container.ggjt_version < 2)) {
    entry.refusal = "in " + container.name + " files, " + entry.dtype +
                    " has a former encoding, which tensorspan does not read. Quantize the model again.";
  }
  cursor.seek(entry.parts[0].offset + entry.parts[0].stored_size);
}

/// Other programs put other fields after the same magic numbers. LLaMA's heads divide its embedding into `n_rot` each.
bool has_other_header(const File& file, uint64_t offset) {
  std::array<uint32_t, std::size(kHyperparameters)> fields{};
  if (offset == 0 || offset + sizeof fields > file.size()) return false;
  file.read(offset, std::as_writable_bytes(std::span(fields)), "its header");
  const auto [n_vocab, n_embd, n_mult, n_head, n_layer, n_rot, ftype] = fields;
  return n_vocab <= INT32_MAX && n_head != 0 && n_embd / n_head != n_rot;
}

Index read(const FilePtr& file) {
  Index index;
  uint64_t header_offset = 0;
  try {
    Cursor cursor(*file, file->size());
    cursor.is_narrow = true;
    const Container container = read_container(cursor);
    index.version = container.name;
    header_offset = cursor.position();
    index.metadata = read_metadata(cursor, container.has_scores);
    std::unordered_set<std::string> names;
    while (cursor.position() < file->size()) {
      Entry& entry = index.entries.emplace_back();
      if (index.entries.size() > gguf::kMaxTensors) fail(Code::Format, "it has over ", gguf::kMaxTensors, " tensors.");
      read_tensor(cursor, file, container, entry);
      if (!names.insert(entry.name).second) fail(Code::Format, "two tensors have that name.");
    }
  } catch (const Error& error) {
    if (error.code() == Code::File) throw;
    if (index.entries.size() <= 1 && has_other_header(*file, header_offset)) {
      file->refuse("it is a GGML file of another model than LLaMA, such as those of whisper.cpp. Of GGML files, only ",
                   "those with LLaMA's header are read. Use the checkpoint that it was made from.");
    }
    if (index.entries.empty() || index.entries.back().name.empty()) file->refuse(error.what());
    file->refuse_tensor(index.entries.back().name, error.what());
  }
  return index;
}

bool detect(const FilePtr&, std::string_view start) {
  return start.starts_with(kPlainMagic) || start.starts_with(kScoredMagic) || start.starts_with(kAlignedMagic);
}

std::unique_ptr<FormatWriter> create(Output&, const WriteOptions&) {
  fail(Code::Unsupported, "GGML, GGMF and GGJT files are only read. Save as GGUF.");
}

/// GGML is never written, so it holds nothing.
Abilities abilities(std::string_view) {
  return {
      .title = "GGML",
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

constinit const Format kGgml{
    .name = "ggml",
    .is_written = false,
    .files = {.extension = ".ggml",
              .other_extensions = {},
              .read_only_extensions = {},
              .in_folder = "model.ggml",
              .comes_last = false},
    .shards = NoShards{},
    .archive_format = nullptr,
    .detect = detect,
    .read = read,
    .create = create,
    .abilities = abilities,
    .choose_metadata_types = nullptr,
    .unusual_metadata_types = nullptr,
    .folder_metadata = nullptr,
    .record_main_dtype = nullptr,
    .note_differences = nullptr,
    .model_rules = nullptr,
};

}  // namespace tensorspan
