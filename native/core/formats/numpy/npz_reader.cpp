#include <algorithm>
#include <unordered_set>

#include "core/checkpoint/rules.h"
#include "core/formats/foreign/foreign.h"
#include "core/formats/numpy/array.h"
#include "core/formats/numpy/format.h"
#include "core/formats/numpy/npz.h"
#include "core/formats/numpy/sparse.h"
#include "core/item/text_array.h"
#include "core/value/json.h"
#include "core/zip/archive.h"

namespace tensorspan {
namespace numpy {
namespace {

/// What archivers add by themselves when a folder is zipped.
bool is_clutter(const zip::Member& member) {
  return (member.name.ends_with('/') && member.size == 0) ||
         (member.name.starts_with("__MACOSX/") && member.name.find("/._") != std::string::npos);
}

bool is_array(const zip::Member& member) { return member.name.ends_with(kMemberSuffix); }

Header header_of(const zip::Archive& archive, const zip::Member& member) {
  return read_header([&](uint64_t size) { return archive.read_start(member, size); });
}

/// A member that cannot be read is listed with the reason, and leaves the others readable.
Entry entry_of(const zip::Archive& archive, const zip::Member& member) {
  Entry entry;
  entry.name = member.name.substr(0, member.name.size() - (is_array(member) ? kMemberSuffix.size() : 0));
  try {
    if (!is_array(member)) fail(Code::Unsupported, "it is a member of the archive that is not an .npy array.");
    const Header header = header_of(archive, member);
    if (!header.refusal.empty()) {
      entry.dtype = header.foreign;
      entry.shape = header.shape;
      fail(Code::Unsupported, header.refusal);
    }
    describe_array(header, member.size - header.bytes.size(), entry);
    archive.locate_after(member, header.bytes, entry.parts[0]);
  } catch (const Error& error) {
    if (error.code() != Code::Format && error.code() != Code::Unsupported) throw;
    entry.refusal = error.what();
    entry.refusal_code = error.code();
  }
  return entry;
}

Value metadata_of(const zip::Archive& archive, const zip::Member* member) try {
  std::string json;
  if (member != nullptr) {
    const size_t start = header_of(archive, *member).bytes.size();
    json = archive.read(*member, start + kMaxMetadataSize).erase(0, start);
  } else if (archive.comment().starts_with(kCommentPrefix)) {
    json = archive.comment().substr(kCommentPrefix.size());
  } else {
    return Value::of(Value::Kind::Dict);
  }
  Value metadata = parse_json(json);
  if (!metadata.is(Value::Kind::Dict)) fail(Code::Format, "it is ", describe(metadata.kind), ", not a dict.");
  return metadata;
} catch (const Error& error) {
  if (error.code() == Code::File) throw;
  fail(error.code(), "Cannot read the metadata of ", archive.file()->path(), ": ", error.what());
}

void mark_lists(const File& file, Index& index) {
  const std::optional<Value> json = index.metadata.take(kListsKey);
  if (!json) return;
  std::unordered_set<std::string> names;
  try {
    const Value list = parse_json(json->text);
    for (const Value& name : list.children) names.insert(name.text);
  } catch (const Error& error) {
    file.refuse("its metadata ", quote(kListsKey), " is damaged: ", error.what());
  }
  for (Entry& entry : index.entries) {
    if (!entry.is_text() || !names.contains(entry.name)) continue;
    entry.attributes = Value::of(Value::Kind::Dict);
    entry.attributes.append(std::string(text_array::kAsList), Value::from_bool(true));
  }
}

ExpectedReads expect_headers(const zip::Archive& archive) {
  if (archive.file()->is_local()) return nullptr;
  std::vector<FileRange> ranges;
  for (const zip::Member& member : archive.members()) {
    // The margin covers the longer header of an array of many dims, and the numbers in SciPy's small members.
    if (is_array(member)) ranges.push_back(archive.start_range(member, 2 * kUsualHeaderSize));
  }
  return expect_reads(ranges);
}

/// Turns the members of a file of SciPy's into their one sparse tensor. A file with nesting is some other value.
void join_sparse_members(const zip::Archive& archive, Index& index) try {
  if (index.metadata.find(kNestingKey)) return;
  std::optional<Entry> entry = find_sparse_entry(archive, index.entries);
  if (!entry) return;
  index.entries = {std::move(*entry)};
  index.structure = Value::from_item(0);
} catch (const Error& error) {
  if (std::string_view(error.what()).starts_with("Cannot ")) throw;
  if (error.code() != Code::Format && error.code() != Code::Checksum) throw;
  fail(error.code(), "Cannot read ", archive.file()->path(), ": ", error.what());
}

bool detect_npz(const FilePtr&, std::string_view start) { return zip::has_magic(start); }

Abilities npz_abilities(std::string_view) {
  return {
      .title = "npz",
      .holds_structure = false,
      .holds_aliases = false,
      .unties_aliases = false,
      .sorts_names = false,
      .holds_quantized = false,
      .holds_text = true,
      .holds_checksums = true,
      .holds_devices = false,
      .shows_metadata = false,
      .holds_metadata = is_text,
  };
}

}  // namespace

Index read_npz(const FilePtr& file) {
  const zip::Archive archive(file);
  const std::vector<zip::Member>& members = archive.members();
  if (!members.empty() && std::ranges::none_of(members, is_array)) file->refuse(foreign::describe_archive(archive));
  const ExpectedReads expected = expect_headers(archive);
  const zip::Member* metadata = archive.find(std::string(kMetadataName).append(kMemberSuffix));
  Index index;
  index.metadata = metadata_of(archive, metadata);
  index.entries.reserve(members.size());
  for (const zip::Member& member : members) {
    if (&member == metadata || is_clutter(member)) continue;
    if (!is_utf8(member.name)) file->refuse("the name of its member ", quote(member.name), " is not UTF-8.");
    if (!is_array(member) && archive.find(member.name + std::string(kMemberSuffix)) != nullptr) {
      file->refuse("it has both an array and another member named ", quote(member.name), ".");
    }
    index.entries.push_back(entry_of(archive, member));
  }
  mark_lists(*file, index);
  join_sparse_members(archive, index);
  return index;
}

}  // namespace numpy

constinit const Format kNpz{
    .name = "npz",
    .is_written = true,
    .files = {.extension = ".npz",
              .other_extensions = {},
              .read_only_extensions = {},
              .in_folder = "model.npz",
              .comes_last = true},
    .shards = NoShards{},
    .archive_format = nullptr,
    .detect = numpy::detect_npz,
    .read = numpy::read_npz,
    .create = numpy::create_npz,
    .abilities = numpy::npz_abilities,
    .choose_metadata_types = nullptr,
    .unusual_metadata_types = nullptr,
    .folder_metadata = nullptr,
    .record_main_dtype = nullptr,
    .note_differences = nullptr,
    .model_rules = nullptr,
};

}  // namespace tensorspan
