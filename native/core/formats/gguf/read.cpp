#include <cerrno>
#include <unordered_set>

#include "core/checkpoint/in_a_row.h"
#include "core/checkpoint/shards/shard_names.h"
#include "core/cpu/parallel.h"
#include "core/file/distant_file.h"
#include "core/file/path.h"
#include "core/formats/gguf/metadata.h"
#include "core/formats/gguf/spec.h"
#include "core/formats/gguf/tensors.h"
#include "core/quant/quant.h"

namespace tensorspan::gguf {
namespace {

constexpr uint64_t kMaxNameLength = 65535;

/// One file, which may be a split of a set.
struct Split {
  Index index;
  uint64_t number = 0;
  uint64_t count = 1;
  std::optional<uint64_t> tensor_count;
};

/// Puts the file, and the tensor if there is one, before the message fragment that `work` throws.
template <typename Work>
auto explained(const File& file, const std::string* name, Work&& work) {
  try {
    return work();
  } catch (const Error& error) {
    if (error.code() == Code::File || std::string_view(error.what()).starts_with("Cannot read ")) throw;
    if (name != nullptr) file.refuse_tensor(*name, error.what());
    file.refuse(error.what());
  }
}

std::optional<uint64_t> count_in(const Value& metadata, std::string_view key) {
  const Value* value = metadata.find(key);
  if (value == nullptr) return {};
  const std::optional<uint64_t> count = value->as_uint();
  if (!count || *count > UINT32_MAX) fail(Code::Format, "its ", key, " is not an unsigned integer of 32 bits.");
  return count;
}

uint32_t read_version(Cursor& cursor) {
  if (cursor.bytes(kMagic.size()) != kMagic) fail(Code::Format, "it is not a GGUF file.");
  uint32_t version = cursor.u32();
  cursor.is_big_endian = (version & 0xffff) == 0;
  if (cursor.is_big_endian) version = __builtin_bswap32(version);
  if (version < 1 || version > 3) fail(Code::Format, "it is GGUF version ", version, ", and tensorspan reads 1 to 3.");
  cursor.is_narrow = version == 1;
  return version;
}

void list_unknown(Entry& entry, uint32_t id, const FilePtr& file, uint64_t offset) {
  entry.layout = layout::kQuantized;
  entry.dtype = "ggml_type_" + std::to_string(id);
  entry.refusal = "its type has the id " + std::to_string(id) + ", which tensorspan does not know.";
  StoredPart& part = entry.parts.emplace_back();
  part.file = file;
  part.offset = offset;
  part.shape = {0};
}

/// Tensors that shared their bytes would let a small file ask for any amount of memory.
void check_apart(const File& file, const std::vector<Entry>& entries) {
  std::vector<std::pair<uint64_t, size_t>> starts;
  for (size_t at = 0; at < entries.size(); ++at) {
    if (entries[at].parts[0].stored_size > 0) starts.emplace_back(entries[at].parts[0].offset, at);
  }
  std::ranges::sort(starts);
  for (size_t at = 1; at < starts.size(); ++at) {
    const Entry& before = entries[starts[at - 1].second];
    if (before.parts[0].offset + before.parts[0].stored_size <= starts[at].first) continue;
    file.refuse_tensor(entries[starts[at].second].name, "its data overlaps that of ", quote(before.name), ".");
  }
}

std::vector<Entry> read_entries(Cursor& cursor, const FilePtr& file, uint64_t count, uint64_t alignment) {
  std::vector<Entry> entries;
  std::vector<std::pair<uint32_t, uint64_t>> types_and_offsets;
  std::unordered_set<std::string> names;
  while (entries.size() < count) {
    Entry& entry = entries.emplace_back();
    const uint64_t length = cursor.length();
    if (length > kMaxNameLength) fail(Code::Format, "tensor ", entries.size(), " has a name of ", length, " bytes.");
    entry.name = cursor.bytes(length);
    explained(*file, &entry.name, [&] {
      if (!is_utf8(entry.name)) fail(Code::Format, "its name is not UTF-8.");
      if (!names.insert(entry.name).second) fail(Code::Format, "two tensors have that name.");
      entry.shape = read_shape(cursor, cursor.u32());
      const uint32_t type = cursor.u32();
      types_and_offsets.emplace_back(type, cursor.u64());
    });
  }
  const uint64_t start = round_up(cursor.position(), alignment);
  for (size_t at = 0; at < entries.size(); ++at) {
    explained(*file, &entries[at].name, [&] {
      const auto [id, offset] = types_and_offsets[at];
      if (offset % alignment != 0) fail(Code::Format, "its offset, ", offset, ", is no multiple of ", alignment, ".");
      if (offset > static_cast<uint64_t>(kMaxSize)) fail(Code::Format, "its offset is ", offset, ".");
      const std::optional<TensorType> type = find_tensor_type(id);
      if (!type) return list_unknown(entries[at], id, file, start + offset);
      locate_tensor(entries[at], *type, file, start + offset, cursor.is_big_endian);
    });
  }
  check_apart(*file, entries);
  uint64_t end = entries.empty() ? cursor.position() : 0;
  for (const Entry& entry : entries) {
    end = std::max(end, entry.refusal.empty() ? entry.parts[0].offset + entry.parts[0].stored_size : file->size());
  }
  if (round_up(end, alignment) < file->size()) refuse_if_followed(*file, end, "GGUF files");
  return entries;
}

/// The gguf package pads every split to the first one's alignment, but notes it only there. Until that is known, the
/// tensors of a later split are left out.
Split read_split(const FilePtr& file, std::optional<uint64_t> first_alignment) {
  return explained(*file, nullptr, [&] {
    Cursor cursor(*file, kMaxHeaderSize);
    Split split;
    split.index.version = std::to_string(read_version(cursor));
    const uint64_t count = cursor.length();
    cursor.check_count(count, 20, "tensors");
    if (count > kMaxTensors) fail(Code::Format, "it has ", count, " tensors, and the limit is ", kMaxTensors, ".");
    Value& metadata = split.index.metadata = read_metadata(cursor, cursor.length());
    const uint64_t alignment = count_in(metadata, kAlignmentKey).value_or(first_alignment.value_or(kDefaultAlignment));
    if (alignment == 0) fail(Code::Format, "its ", kAlignmentKey, " is 0.");
    // A merged file has a count of 0.
    split.count = std::max<uint64_t>(count_in(metadata, kSplitCountKey).value_or(1), 1);
    if (split.count > 1) {
      split.number = count_in(metadata, kSplitNumberKey).value_or(0);
      split.tensor_count = count_in(metadata, kSplitTensorsKey);
      if (split.number >= split.count) fail(Code::Format, "it is split ", split.number + 1, " of ", split.count, ".");
    }
    for (const std::string_view key : {kSplitNumberKey, kSplitCountKey, kSplitTensorsKey, kPaddingKey})
      metadata.take(key);
    if (split.number == 0 || first_alignment) split.index.entries = read_entries(cursor, file, count, alignment);
    return split;
  });
}

FilePtr open_split(const File& given, const std::string& name) try {
  return given.open_beside(name);
} catch (const Error& error) {
  if (error.system_error() != ENOENT) throw;
  given.refuse("its split ", quote(name), " is missing.");
}

Index read_set(const FilePtr& file, Split given) {
  const std::string name = name_in_folder(file->path());
  const std::string whole = whole_name(name);
  const std::string tag = shard_tag(name);
  if (whole.empty() || name != shard_name(whole, given.number + 1, given.count, tag)) {
    file->refuse("it is split ", given.number + 1, " of ", given.count, ", but its name does not end as in ",
                 quote(shard_name("model.gguf", given.number + 1, given.count)), ", so the others cannot be found.");
  }
  const uint64_t count = given.count;
  const auto open = [&](uint64_t number, uint64_t alignment) {
    const std::string other = shard_name(whole, number + 1, count, tag);
    const FilePtr opened = number == given.number ? file : open_split(*file, other);
    Split split = read_split(opened, alignment);
    if (split.number != number || split.count != count) {
      opened->refuse("it says that it is split ", split.number + 1, " of ", split.count, ", unlike its name.");
    }
    return split;
  };

  Split first = given.number == 0 ? std::move(given) : open(0, kDefaultAlignment);
  const uint64_t alignment = count_in(first.index.metadata, kAlignmentKey).value_or(kDefaultAlignment);
  std::vector<Entry>& entries = first.index.entries;
  std::unordered_set<std::string> names;
  for (const Entry& entry : entries) names.insert(entry.name);
  for (uint64_t number = 1; number < count; number += most_opened_at_once(*file)) {
    std::vector<Split> splits(std::min<uint64_t>(most_opened_at_once(*file), count - number));
    parallel_for(splits.size(), [&](size_t at) { splits[at] = open(number + at, alignment); }, splits.size());
    for (Split& split : splits) {
      for (Entry& entry : split.index.entries) {
        if (!names.insert(entry.name).second)
          entry.parts[0].file->refuse_tensor(entry.name, "two splits have that name.");
        entries.push_back(std::move(entry));
      }
    }
  }
  if (first.tensor_count.value_or(entries.size()) != entries.size()) {
    file->refuse("its splits have ", entries.size(), " tensors, but the first one says ", *first.tensor_count, ".");
  }
  return std::move(first.index);
}

}  // namespace

Index read(const FilePtr& file) {
  Split split = read_split(file, std::nullopt);
  return split.count == 1 ? std::move(split.index) : read_set(file, std::move(split));
}

}  // namespace tensorspan::gguf
