#include <algorithm>
#include <tuple>
#include <unordered_set>

#include "core/checkpoint/in_a_row.h"
#include "core/checkpoint/name_table.h"
#include "core/formats/safetensors/safetensors.h"
#include "core/formats/safetensors/ties.h"

namespace tensorspan::safetensors {
namespace {

using Record = Header::Record;

std::string read_json(const File& file) {
  uint64_t length = 0;
  file.read(0, std::as_writable_bytes(std::span(&length, 1)), "its header's length");
  if (length > kMaxHeaderSize) {
    file.refuse("its header claims ", length, " bytes, and the limit is ", kMaxHeaderSize, ".");
  }
  return file.read(kLengthSize, length, "its header");
}

void check_size(const Record& record, const File& file, uint64_t data_start) {
  uint64_t bits = 0;
  try {
    bits = static_cast<uint64_t>(element_count(record.shape, record.type->stored_as)) * record.type->bits;
  } catch (const Error&) {
    file.refuse_tensor(record.name, "its shape, ", to_string(record.shape), ", is too large.");
  }
  if (bits % 8 != 0) {
    file.refuse_tensor(record.name, record.type->code, to_string(record.shape), " does not fill whole bytes.");
  }
  if (record.end < record.begin || record.end - record.begin != bits / 8) {
    file.refuse_tensor(record.name, record.type->code, to_string(record.shape), " takes ", bits / 8,
                       " bytes, but its data_offsets are [", record.begin, ", ", record.end, "].");
  }
  if (data_start + record.end > file.size()) {
    file.refuse_tensor(record.name, "its data ends at byte ", data_start + record.end, ", but the file has ",
                       file.size(), " bytes. It may be cut off; try downloading it again.");
  }
}

/// The format allows no byte that belongs to no tensor, or to two.
void check_tiling(std::span<const Record> records, const File& file, uint64_t data_start) {
  std::vector<std::tuple<uint64_t, uint64_t, size_t>> spans;
  spans.reserve(records.size());
  for (const Record& record : records) spans.emplace_back(record.begin, record.end, spans.size());
  if (!std::ranges::is_sorted(spans)) std::ranges::sort(spans);
  uint64_t covered = 0;
  std::string_view previous;
  for (const auto& [begin, end, position] : spans) {
    const std::string_view name = records[position].name;
    if (begin < covered) file.refuse_tensor(name, "its data overlaps that of ", quote(previous), ".");
    if (begin > covered) file.refuse_tensor(name, "there is a gap of ", begin - covered, " bytes before its data.");
    covered = end;
    previous = name;
  }
  if (data_start + covered != file.size()) {
    refuse_if_followed(file, data_start + covered);
    file.refuse("it has ", file.size() - data_start - covered, " bytes after its last tensor.");
  }
}

Value metadata_of(const Header& header, const File& file) {
  std::unordered_set<std::string_view> keys;
  Value metadata = Value::of(Value::Kind::Dict);
  for (const auto& [key, text] : header.metadata) {
    if (!keys.insert(key).second) file.refuse("its metadata has ", quote(key), " twice.");
    metadata.append(std::string(key), Value::from_text(std::string(text)));
  }
  return metadata;
}

void fill_entry(Entry& entry, Record& record, const FilePtr& file, uint64_t data_start) {
  entry.name = record.name;
  entry.dtype = record.type->name;
  entry.shape = std::move(record.shape);
  StoredPart& part = entry.parts.emplace_back();
  part.dtype = record.type->stored_as;
  part.file = file;
  part.offset = data_start + record.begin;
  part.stored_size = record.end - record.begin;
  part.shape = record.type->bits < 8 ? Dims{static_cast<int64_t>(part.stored_size)} : entry.shape;
}

}  // namespace

Index read(const FilePtr& file) {
  std::string json = read_json(*file);
  const uint64_t data_start = kLengthSize + json.size();
  Header header = parse_header(json, *file);

  const NameTable<Record> positions(header.records);
  for (const Record& record : header.records) {
    if (&record == positions.first_repeat()) file->refuse_tensor(record.name, "the header has that name twice.");
    check_size(record, *file, data_start);
  }
  check_tiling(header.records, *file, data_start);

  Index index;
  index.metadata = metadata_of(header, *file);
  std::vector<Tie> ties;
  try {
    ties = take_ties(index.metadata, [&](std::string_view name) { return positions.find(name).has_value(); });
  } catch (const Error& error) {
    file->refuse(error.what());
  }

  std::vector<Entry>& entries = index.entries;
  entries.reserve(header.records.size() + ties.size());
  // Each record's position among the entries.
  std::vector<size_t> placed;
  const auto place_record = [&] {
    Record& record = header.records[placed.size()];
    placed.push_back(entries.size());
    fill_entry(entries.emplace_back(), record, file, data_start);
  };
  for (Tie& tie : ties) {
    const size_t original = positions.find(tie.kept).value();
    while (placed.size() < header.records.size() && (entries.size() < tie.position || placed.size() <= original)) {
      place_record();
    }
    Entry& alias = entries.emplace_back(entries[placed[original]]);
    alias.name = std::move(tie.dropped);
    alias.alias_of = placed[original];
  }
  while (placed.size() < header.records.size()) place_record();
  return index;
}

}  // namespace tensorspan::safetensors
