#include "core/formats/mega/read.h"

#include <algorithm>
#include <charconv>

#include "core/checkpoint/nesting.h"
#include "core/formats/mega/header.h"
#include "core/formats/mega/metadata.h"
#include "core/formats/mega/name_map.h"

namespace tensorspan::mega {
namespace {

using Kind = Value::Kind;

constexpr uint64_t kHashedAtOnce = uint64_t{256} << 10;

std::string encoding_of(uint32_t flags, const char* plain) {
  return flags == 0 ? plain : flags == kCompressed ? "zstd" : flags == kShuffled ? "shuffle" : "shuffle+zstd";
}

bool is_blank(const Checksum& checksum) { return checksum.bytes == Checksum{}.bytes; }

/// Turns records into entries, by TensorPlay's keys where the file has them.
class EntryMaker {
 public:
  EntryMaker(const FilePtr& file, const Header& header)
      : file_(file),
        payload_start_(header.payload_start),
        devices_(*file, header.metadata, key::kDevices),
        checksums_(*file, header.metadata, key::kChecksums) {
    const std::string_view order = find_text(*file, header.metadata, key::kByteOrder).value_or("little");
    if (order != "little" && order != "big") file->refuse("its byte order, ", quote(order), ", is unknown.");
    is_big_endian_ = order == "big";
    const std::string_view name = find_text(*file, header.metadata, key::kChecksum).value_or("none");
    if (name != "none" && name != "crc32" && name != "sha256")
      file->refuse("its checksum, ", quote(name), ", is unknown.");
    algorithm_ = find_algorithm(name).value();
  }

  void fill(Entry& entry, Record& record) const {
    StoredPart& part = entry.parts.emplace_back();
    part.dtype = record.type->dtype;
    part.shape = packed_bits(record.type->name) ? Dims{static_cast<int64_t>(record.range.size)} : record.shape;
    part.file = file_;
    part.is_big_endian = is_big_endian_;
    record.is_chunked() ? locate_chunks(part, record) : locate_range(entry, part, record);
    entry.dtype = record.type->name;
    entry.device = devices_[record.name];
    entry.shape = std::move(record.shape);
    entry.name = std::move(record.name);
  }

 private:
  Piece piece_of(const Range& range, const Record& record) const {
    const uint32_t shuffle = range.flags & kShuffled ? record.shuffle : 0;
    return {payload_start_ + range.offset,    range.stored_size, range.size,
            (range.flags & kCompressed) != 0, shuffle,           {}};
  }

  void locate_range(Entry& entry, StoredPart& part, const Record& record) const {
    const Range& range = record.range;
    part.offset = payload_start_ + range.offset;
    part.stored_size = range.stored_size;
    choose_checksum(entry, part, record);
    if (record.storage != kRawDense) {
      part.encoding = is_utf8(record.storage) ? record.storage : "unknown";
      entry.refusal = "its storage format, " + quote(record.storage) + ", is not supported.";
    } else if (range.flags != 0) {
      part.encoding = encoding_of(range.flags, "raw");
      part.pieces = [piece = piece_of(range, record)](const StoredPart&) { return std::vector{piece}; };
    }
  }

  void locate_chunks(StoredPart& part, const Record& record) const {
    const auto pieces = std::make_shared<std::vector<Piece>>();
    uint32_t flags = 0;
    for (const Range& chunk : record.chunks) {
      pieces->push_back(piece_of(chunk, record));
      pieces->back().checksum = chunk.checksum;
      part.stored_size += chunk.stored_size;
      flags |= chunk.flags;
    }
    part.offset = pieces->empty() ? payload_start_ : std::ranges::min(*pieces, {}, &Piece::offset).offset;
    part.encoding = encoding_of(flags, "chunked");
    if (!pieces->empty() && pieces->front().checksum) {
      part.unknown_checksum = std::string(name_of(pieces->front().checksum.algorithm)) + ":per-chunk";
    }
    part.pieces = [pieces](const StoredPart&) { return *pieces; };
  }

  /// TensorPlay's own writers disagree: one puts the record's CRC in big-endian order, and one leaves the field blank.
  /// Its reader goes by the JSON map where that has an entry, so this does too.
  void choose_checksum(Entry& entry, StoredPart& part, const Record& record) const {
    const Checksum& recorded = record.range.checksum;
    const Algorithm algorithm = recorded ? recorded.algorithm : algorithm_;
    const std::string_view digits = checksums_[record.name];
    if (digits.empty() || algorithm == Algorithm::None) {
      const bool is_crc_of_nothing = algorithm == Algorithm::Crc32 && part.stored_size == 0;
      if (!is_blank(recorded) || is_crc_of_nothing) part.checksum = recorded;
      return;
    }
    const auto listed = Checksum::from_hex(algorithm, digits);
    if (!listed) file_->refuse_tensor(record.name, quote(digits), " is no ", name_of(algorithm), ".");
    part.checksum = *listed;
    Checksum reversed = recorded;
    if (algorithm == Algorithm::Crc32) std::reverse(reversed.bytes.begin(), reversed.bytes.begin() + 4);
    if (is_blank(recorded) || recorded == *listed || reversed == *listed) return;
    entry.verify = [recorded, found = *listed](const Item&) {
      fail(Code::Checksum, "its ", name_of(found.algorithm), " is ", found.hex(), ", but its record says ",
           recorded.hex(), ". The file is damaged.");
    };
  }

  const FilePtr& file_;
  uint64_t payload_start_;
  NameMap devices_;
  NameMap checksums_;
  bool is_big_endian_ = false;
  Algorithm algorithm_ = Algorithm::None;
};

void read_structure(const File& file, const Value& metadata, Index& index) {
  const std::string_view container = find_text(file, metadata, key::kContainer).value_or("dict");
  const size_t count = index.entries.size();
  if (container == "tensor") {
    if (count != 1) file.refuse("it says that it is one tensor, but has ", count, ".");
    index.structure = Value::from_item(0);
  } else if (container == "list" || container == "tuple") {
    index.structure = Value::of(container == "list" ? Kind::List : Kind::Tuple);
    for (size_t at = 0; at < count; ++at) index.structure->children.push_back(Value::from_item(at));
  } else if (container == "tree") {
    const auto nesting = find_text(file, metadata, key::kNesting);
    if (!nesting) file.refuse("it says that it is a tree, but has no ", key::kNesting, ".");
    try {
      index.structure = from_nesting_json(*nesting, index.entries);
    } catch (const Error& error) {
      file.refuse(error.what());
    }
  } else if (container != "dict") {
    file.refuse("its container, ", quote(container), ", is unknown.");
  }
}

/// A CRC is an integer, or text in decimal or "0x" hex. A SHA-256 is hex.
std::optional<Checksum> parse_payload_hash(Algorithm algorithm, const Value& value) {
  if (algorithm == Algorithm::Sha256)
    return value.is(Kind::Text) ? Checksum::from_hex(algorithm, value.text) : std::nullopt;
  std::optional<uint64_t> number = value.as_uint();
  if (value.is(Kind::Text)) {
    const bool is_hex = value.text.starts_with("0x") || value.text.starts_with("0X");
    const char* end = value.text.data() + value.text.size();
    const auto [stop, error] =
        std::from_chars(value.text.data() + (is_hex ? 2 : 0), end, number.emplace(), is_hex ? 16 : 10);
    if (error != std::errc{} || stop != end) return std::nullopt;
  }
  if (!number || *number > UINT32_MAX) return std::nullopt;
  return Checksum::from_integer(algorithm, *number);
}

void check_payload(const File& file, uint64_t start, uint64_t end, Algorithm algorithm, const Value& stored,
                   Task& task) {
  const auto wanted = parse_payload_hash(algorithm, stored);
  if (!wanted) file.refuse("its mega.hash.payload.", name_of(algorithm), " is malformed.");
  task.total_bytes += end - start;
  Hasher hasher(algorithm);
  std::vector<std::byte> buffer(kHashedAtOnce);
  const FileRange payload{&file, start, end - start};
  const ExpectedReads expected = expect_reads({&payload, 1});
  for (uint64_t at = start; at < end; at += buffer.size()) {
    const auto run = std::span(buffer).first(std::min<uint64_t>(buffer.size(), end - at));
    file.read(at, run, "its payload");
    hasher.update(run);
    task.advance(run.size());
  }
  const Checksum found = hasher.finish();
  if (found == *wanted) return;
  fail(Code::Checksum, "Cannot read ", file.path(), ": its payload's ", name_of(algorithm), " is ", found.hex(),
       ", but the file says ", wanted->hex(), ". The file is damaged.");
}

}  // namespace

Index read(const FilePtr& file) {
  Header header = read_header(*file);
  Index index;
  index.version = std::to_string(kVersion);
  index.metadata = take_user_metadata(header.metadata);

  const EntryMaker maker(file, header);
  index.entries.resize(header.records.size());
  for (size_t at = 0; at < header.records.size(); ++at) maker.fill(index.entries[at], header.records[at]);
  read_structure(*file, header.metadata, index);

  for (const Algorithm algorithm : {Algorithm::Crc32, Algorithm::Sha256}) {
    const Value* stored =
        header.metadata.find(algorithm == Algorithm::Crc32 ? key::kPayloadCrc32 : key::kPayloadSha256);
    if (stored == nullptr) continue;
    index.file_checks.push_back(
        [file, start = header.payload_start, end = header.payload_end, algorithm, stored = *stored](Task& task) {
          check_payload(*file, start, end, algorithm, stored, task);
        });
  }
  return index;
}

}  // namespace tensorspan::mega
