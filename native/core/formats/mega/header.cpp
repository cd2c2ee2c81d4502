#include "core/formats/mega/header.h"

#include <algorithm>
#include <unordered_set>

#include "core/checkpoint/in_a_row.h"
#include "core/checkpoint/name_table.h"
#include "core/formats/mega/metadata.h"
#include "core/formats/mega/overlay.h"

namespace tensorspan::mega {
namespace {

constexpr uint64_t kAssumedAlignment = 32;
constexpr uint64_t kSmallestRecord = 26;
/// A count is believed this far before its records have been seen.
constexpr uint64_t kMostReserved = 65536;
constexpr uint32_t kNoSegment = 0xffffffff;

// The two advisory tables. They are hints for loaders and change no value, so they are only checked.
struct Segment {
  uint32_t id, kind, priority, flags, layer_start, layer_end, expert_start, expert_end;
  uint64_t offset, size;
  uint32_t first_tensor, tensor_count, prefetch_group, device_hint, cache_policy, reserved;
};
struct Expert {
  uint32_t tensor, layer, id, role, segment, prefetch_group, cache_policy, reserved;
};
static_assert(sizeof(Segment) == 72 && sizeof(Expert) == 32);

uint64_t table_size(const File& file, const Value& metadata, std::string_view table) {
  const std::string name(table);
  const uint64_t count = find_uint(file, metadata, name + ".count").value_or(0);
  const auto format = find_text(file, metadata, name + ".format");
  if (count != 0 && format != "v1")
    file.refuse("its ", name, ".format is ", quote(format.value_or("")), ", not \"v1\".");
  return count;
}

/// Returns where the last segment's bytes end.
uint64_t check_advisory_tables(Cursor& cursor, const Header& header) {
  const File& file = cursor.file();
  const uint64_t tensors = header.records.size();
  const uint64_t segment_count = table_size(file, header.metadata, key::kSegments);
  cursor.check_count(segment_count, sizeof(Segment), "segments");
  std::unordered_set<uint32_t> segments;
  uint64_t end = 0;
  for (uint64_t at = 0; at < segment_count; ++at) {
    const auto segment = cursor.get<Segment>();
    const auto refuse = [&](const char* why) { file.refuse("its segment ", segment.id, " ", why); };
    if (!segments.insert(segment.id).second) refuse("is there twice.");
    if (segment.layer_end < segment.layer_start || segment.expert_end < segment.expert_start) {
      refuse("has a range that ends before it starts.");
    }
    if (uint64_t{segment.first_tensor} + segment.tensor_count > tensors) refuse("has tensors that the file lacks.");
    if (segment.offset > file.size() || segment.size > file.size()) refuse("passes the end of the file.");
    if (segment.reserved != 0) refuse("has a reserved field set.");
    end = std::max(end, segment.offset + segment.size);
  }

  const uint64_t expert_count = table_size(file, header.metadata, key::kExperts);
  if (expert_count == 0) return end;
  cursor.check_count(expert_count, sizeof(Expert), "experts");
  const uint64_t bound = find_uint(file, header.metadata, key::kExpertBound).value_or(0);
  std::vector<bool> is_listed(tensors);
  for (uint64_t at = 0; at < expert_count; ++at) {
    const auto expert = cursor.get<Expert>();
    if (expert.tensor >= tensors)
      file.refuse("its expert table has tensor ", expert.tensor, ", of only ", tensors, ".");
    const auto refuse = [&](const auto&... why) { file.refuse_tensor(header.records[expert.tensor].name, why...); };
    if (is_listed[expert.tensor]) refuse("it is in the expert table twice.");
    is_listed[expert.tensor] = true;
    if (bound != 0 && expert.id >= bound) refuse("it is of expert ", expert.id, ", of only ", bound, ".");
    if (expert.segment != kNoSegment && !segments.empty() && !segments.contains(expert.segment)) {
      refuse("its expert is in the missing segment ", expert.segment, ".");
    }
    if (expert.reserved != 0) refuse("its expert has a reserved field set.");
  }
  return end;
}

void check_names(const File& file, std::span<const Record> records) {
  if (const Record* repeat = NameTable(records).first_repeat()) {
    file.refuse_tensor(repeat->name, "its name is there twice.");
  }
}

/// Returns where the last tensor ends in the payload.
uint64_t check_ranges(const File& file, const Header& header) {
  struct Span {
    uint64_t start, end;
    const Record* record;
  };
  const uint64_t room = header.payload_end - header.payload_start;
  std::vector<Span> spans;
  spans.reserve(header.records.size());
  for (const Record& record : header.records) {
    for (const Range& range : record.is_chunked() ? std::span(record.chunks) : std::span(&record.range, 1)) {
      if (range.offset > room || range.stored_size > room - range.offset) {
        file.refuse_tensor(record.name, "its data takes ", range.stored_size, " bytes from byte ", range.offset,
                           " of the payload, which has ", room, ". The file may be cut off; try downloading it again.");
      }
      if (range.stored_size != 0) spans.push_back({range.offset, range.offset + range.stored_size, &record});
    }
  }
  if (!std::ranges::is_sorted(spans, {}, &Span::start)) std::ranges::stable_sort(spans, {}, &Span::start);
  for (size_t at = 1; at < spans.size(); ++at) {
    if (spans[at].start >= spans[at - 1].end) continue;
    file.refuse_tensor(spans[at].record->name, "its data overlaps that of ", quote(spans[at - 1].record->name), ".");
  }
  return spans.empty() ? 0 : spans.back().end;
}

}  // namespace

Header read_header(const File& file) {
  const std::string magic = file.read(0, kMagic.size(), "its header");
  if (magic == kSidecarMagic) {
    fail(Code::Unsupported, "Cannot read ", file.path(),
         ": it is a MEGA KV-cache sidecar (.megakv), which is not supported.");
  }
  if (magic != kMagic) file.refuse("it does not start with MEGA.");
  Overlay overlay = read_overlay(file);
  Cursor cursor(file, 0, overlay.payload_end, "its header");
  cursor.bytes(kMagic.size());
  if (const uint32_t version = cursor.u32(); version != kVersion) {
    file.refuse("it is MEGA version ", version, ", and only version ", kVersion, " is known.");
  }
  const uint64_t count = cursor.u64();
  Header header;
  header.metadata = read_metadata(cursor, cursor.u64());
  header.payload_end = overlay.payload_end;
  apply_overlay(std::move(overlay.entries), header.metadata);

  cursor.check_count(count, kSmallestRecord, "tensors");
  header.records.reserve(std::min(count, kMostReserved));
  for (uint64_t at = 0; at < count; ++at) header.records.push_back(read_record(cursor));
  check_names(file, header.records);
  read_chunks(cursor, table_size(file, header.metadata, key::kChunks), header.records);
  const uint64_t segments_end = check_advisory_tables(cursor, header);

  const uint64_t alignment = find_uint(file, header.metadata, key::kAlignment).value_or(kAssumedAlignment);
  if (alignment == 0) file.refuse("its alignment is 0.");
  header.payload_start = round_up(cursor.position(), alignment);
  if (header.payload_start > header.payload_end) {
    file.refuse("its payload starts at byte ", header.payload_start, ", but it ends at ", header.payload_end,
                ". The file may be cut off; try downloading it again.");
  }
  const uint64_t tensors_end = check_ranges(file, header);
  if (segments_end > header.payload_end - header.payload_start) file.refuse("a segment passes the end of the payload.");
  const uint64_t end = header.payload_start + std::max(tensors_end, segments_end);
  if (end < header.payload_end) refuse_if_followed(file, end, "MEGA files");
  return header;
}

}  // namespace tensorspan::mega
