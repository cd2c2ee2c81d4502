#include "core/zip/archive.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/checkpoint/in_a_row.h"
#include "core/codec/deflate.h"
#include "core/file/window.h"
#include "core/zip/records.h"

namespace tensorspan::zip {
namespace {

constexpr std::string_view kEndMagic = "PK\x05\x06";
constexpr uint64_t kMaxDirectorySize = uint64_t{256} << 20;
constexpr std::string_view kArchives = "zip archives";

/// Takes records and text from the front of a range of the directory.
class Fields {
 public:
  Fields(const File& file, std::string_view bytes) : file_(file), bytes_(bytes) {}

  size_t left() const { return bytes_.size(); }
  std::string_view text(size_t size) {
    if (size > bytes_.size()) file_.refuse("a record of its zip directory is cut short. The file is damaged.");
    return std::exchange(bytes_, bytes_.substr(size)).substr(0, size);
  }
  template <typename Record>
  Record get() {
    Record record;
    std::memcpy(&record, text(sizeof record).data(), sizeof record);
    return record;
  }

 private:
  const File& file_;
  std::string_view bytes_;
};

/// An archive's range of its file. Its last bytes are read once, and mostly have all of the directory. Offsets count
/// from the range's start.
class Range {
 public:
  Range(const File& whole, uint64_t offset, uint64_t length)
      : file(whole), start(offset), size(length), tail_start(size - std::min<uint64_t>(size, sizeof(End) + kFull16)) {
    file.check_range(start, size, "its zip archive");
    tail = file.read(start + tail_start, size - tail_start, "its end");
  }

  std::string read(uint64_t offset, uint64_t length, std::string_view what) const {
    if (offset > size || length > size - offset) {
      file.refuse(what, " takes ", length, " bytes from byte ", offset, ", but the archive has ", size,
                  ". It may be cut off; try downloading it again.");
    }
    return offset >= tail_start ? tail.substr(offset - tail_start, length) : file.read(start + offset, length, what);
  }
  template <typename Record>
  Record record_at(uint64_t offset) const {
    return Fields(file, read(offset, sizeof(Record), "its zip directory")).get<Record>();
  }

  const File& file;
  const uint64_t start;
  const uint64_t size;
  const uint64_t tail_start;
  std::string tail;
};

/// The position of the last end record in `bytes` whose comment fits in them.
std::optional<size_t> find_end_record(const File& file, std::string_view bytes) {
  for (size_t at = bytes.size(); at > 0 && (at = bytes.rfind(kEndMagic, at - 1)) != bytes.npos;) {
    Fields fields(file, bytes.substr(at));
    if (fields.left() >= sizeof(End) && fields.get<End>().comment_size <= fields.left()) return at;
  }
  return {};
}

[[noreturn]] void refuse_endless(const File& file) {
  file.refuse("it starts as a zip archive, but has no directory at its end. It may be cut off; try downloading ",
              "it again. Or more was saved to the file after the archive.");
}

/// The last of several archives may count its offsets from its own start. Its directory, which ends at `position`, then
/// lies further on than `end` says.
void refuse_if_shifted(const Range& range, const End64& end, uint64_t position) {
  if (end.directory_size > position || position - end.directory_size <= end.directory_offset) return;
  const uint64_t shift = position - end.directory_size - end.directory_offset;
  if (!has_magic(range.read(shift, kEndMagic.size(), "a zip member"))) return;
  // An archive that no other one ends right before is a member, as a .pt2 file has them, of one that has lost its end.
  const uint64_t length = std::min<uint64_t>(shift, sizeof(End) + kFull16);
  const std::string before = range.read(shift - length, length, "a zip member");
  const std::optional<size_t> at = find_end_record(range.file, before);
  if (!at || *at + sizeof(End) + range.record_at<End>(shift - length + *at).comment_size != length)
    refuse_endless(range.file);
  refuse_in_a_row(range.file, kArchives);
}

/// Or it counts them from the file's start, and an end record comes right before its `first` byte.
void refuse_if_preceded(const Range& range, uint64_t first) {
  const uint64_t length = std::min<uint64_t>(first, sizeof(End) + kFull16);
  if (length == 0 || !find_end_record(range.file, range.read(first - length, length, "a zip member"))) return;
  refuse_in_a_row(range.file, kArchives);
}

/// The end record, and its comment. A zip64 one takes its place.
End64 find_end(const Range& range, std::string& comment) {
  const std::optional<size_t> found = find_end_record(range.file, range.tail);
  if (!found) refuse_endless(range.file);
  uint64_t position = range.tail_start + *found;
  const auto narrow = range.record_at<End>(position);
  comment = range.read(position + sizeof(End), narrow.comment_size, "its zip comment");
  const uint64_t last = position + sizeof(End) + narrow.comment_size;
  End64 end{.disk = narrow.disk,
            .count = narrow.count,
            .directory_size = narrow.directory_size,
            .directory_offset = narrow.directory_offset};
  std::optional<uint64_t> wide_position;
  if (position >= sizeof(Locator) + sizeof(End64)) {
    if (const auto locator = range.record_at<Locator>(position - sizeof(Locator)); locator.magic == Locator::kMagic) {
      wide_position = +locator.offset;
      end = range.record_at<End64>(position -= sizeof(Locator) + sizeof(End64));
    }
  }
  if (end.magic == End64::kMagic) refuse_if_shifted(range, end, position);
  if (last < range.size) refuse_if_followed(range.file, range.start + last, kArchives);
  return wide_position ? range.record_at<End64>(*wide_position) : end;
}

/// Leaves the offset of its local header in `offset`.
Member next_member(const File& file, Fields& directory) {
  const auto header = directory.get<CentralHeader>();
  if (header.magic != CentralHeader::kMagic) file.refuse("its zip directory is damaged.");
  const Facts facts = header.facts;
  Member member{.name = std::string(directory.text(facts.name_size)),
                .method = facts.method,
                .is_encrypted = (facts.flags & kEncryptedFlag) != 0,
                .has_descriptor = (facts.flags & kDescriptorFlag) != 0,
                .crc = facts.crc,
                .size = facts.size,
                .offset = header.header_offset,
                .stored_size = facts.stored_size};
  for (Fields extra(file, directory.text(facts.extra_size)); extra.left() >= sizeof(ExtraField);) {
    const auto field = extra.get<ExtraField>();
    Fields wide(file, extra.text(field.size));
    if (field.id != kZip64Field) continue;
    for (uint64_t* number : {&member.size, &member.stored_size, &member.offset}) {
      if (*number == kFull32) *number = wide.get<uint64_t>();
    }
    break;
  }
  directory.text(header.comment_size);
  return member;
}

void check_sizes(const File& file, const Member& member) {
  if (member.is_encrypted) return;
  if ((member.method == kStored && member.size != member.stored_size) ||
      (member.method == kDeflated && member.size > flate::decoded_bound(member.stored_size))) {
    file.refuse("the ", member.stored_size, " stored bytes of its member ", quote(member.name), " cannot decode to ",
                member.size, ".");
  }
}

/// Where a member's data starts, or nothing if its local header is not at its offset.
std::optional<uint64_t> start_by_header(const Range& range, const Member& member) {
  const std::string bytes = range.read(member.offset, sizeof(LocalHeader) + member.name.size(), "a zip member");
  const auto header = Fields(range.file, bytes).get<LocalHeader>();
  const bool is_its_own = header.magic == LocalHeader::kMagic && header.facts.name_size == member.name.size() &&
                          bytes.ends_with(member.name);
  return is_its_own ? std::optional(member.offset + bytes.size() + header.facts.extra_size) : std::nullopt;
}

/// PyTorch pads a local header so that the data is aligned, and follows the data with at most a descriptor. Where
/// counting back from the `next` header gives just such a start, a distant file is spared a request for the header.
std::optional<uint64_t> aligned_start(const Member& member, uint64_t next) {
  constexpr uint64_t kAlignment = 64;
  constexpr uint64_t kLargestZip64Field = sizeof(ExtraField) + 3 * sizeof(uint64_t);
  const uint64_t room = next - std::min(next, member.offset);
  if (member.method != kStored || member.stored_size > room) return {};
  const uint64_t least = sizeof(LocalHeader) + member.name.size() + sizeof(ExtraField);
  for (const uint64_t descriptor : {0, 16, 24}) {
    if (member.has_descriptor != (descriptor > 0) || room - member.stored_size < least + descriptor) continue;
    const uint64_t header = room - member.stored_size - descriptor;
    if ((member.offset + header) % kAlignment == 0 && header < least + kLargestZip64Field + kAlignment)
      return member.offset + header;
  }
  return {};
}

/// The directory does not tell where the data starts. Members that overlap could make a small file decode to any size.
void find_data(const Range& range, std::vector<Member>& members, uint64_t directory_offset) {
  const File& file = range.file;
  std::vector<Member*> in_order;
  in_order.reserve(members.size());
  for (Member& member : members) in_order.push_back(&member);
  std::ranges::sort(in_order, {}, &Member::offset);
  refuse_if_preceded(range, std::min(in_order.empty() ? UINT64_MAX : in_order[0]->offset, directory_offset));
  std::vector<FileRange> headers;
  std::vector<std::optional<uint64_t>> starts(in_order.size());
  for (size_t at = 0; !file.is_local() && at < in_order.size() && in_order[at]->offset < range.tail_start; ++at) {
    const Member& member = *in_order[at];
    starts[at] = aligned_start(member, at + 1 < in_order.size() ? in_order[at + 1]->offset : directory_offset);
    if (!starts[at]) headers.push_back({&file, range.start + member.offset, sizeof(LocalHeader) + member.name.size()});
  }
  const ExpectedReads expected = expect_reads(headers);
  uint64_t end = 0;
  for (auto start = starts.begin(); Member* member : in_order) {
    const auto refuse = [&](const char* why) { file.refuse("its member ", quote(member->name), why); };
    if (member->offset < end) refuse(" overlaps another.");
    if (member->offset >= directory_offset) refuse(" is not where the zip directory says.");
    std::optional<uint64_t> found = *start++;
    if (!found) found = start_by_header(range, *member);
    if (!found) refuse(" is not where the zip directory says.");
    member->offset = *found;
    if (member->offset > directory_offset || member->stored_size > directory_offset - member->offset) {
      refuse(" runs past the end of the archive's data.");
    }
    end = member->offset + member->stored_size;
    member->offset += range.start;
  }
}

void check_readable(const Member& member) {
  if (member.is_encrypted) fail(Code::Unsupported, "its member ", quote(member.name), " is encrypted.");
  if (member.method == kStored || member.method == kDeflated) return;
  fail(Code::Unsupported, "its member ", quote(member.name), " is compressed with zip method ", member.method,
       ", and tensorspan reads only stored and deflated ones.");
}

Checksum crc_of(std::string_view bytes) { return checksum_of(Algorithm::Crc32, std::as_bytes(std::span(bytes))); }

}  // namespace

bool has_magic(std::string_view start) { return start.starts_with("PK\x03\x04") || start.starts_with(kEndMagic); }

Archive::Archive(FilePtr opened, uint64_t offset, uint64_t size) : file_(std::move(opened)) {
  const File& file = *file_;
  const Range range(file, offset, size);
  const End64 end = find_end(range, comment_);
  if (end.magic != End64::kMagic) file.refuse("its zip64 end record is damaged.");
  if (end.disk != 0) file.refuse("it is one part of a zip archive that is split over several files.");
  if (end.directory_size > kMaxDirectorySize) {
    file.refuse("its zip directory has ", +end.directory_size, " bytes, and the limit is ", kMaxDirectorySize, ".");
  }
  const std::string bytes = range.read(end.directory_offset, end.directory_size, "its zip directory");
  for (Fields directory(file, bytes); directory.left() > 0;) {
    check_sizes(file, members_.emplace_back(next_member(file, directory)));
  }
  // Some writers let the count wrap around, or leave it full, and add no zip64 record.
  if (end.count != members_.size() && end.count != static_cast<uint16_t>(members_.size()) && end.count != kFull16) {
    file.refuse("its zip directory should have ", +end.count, " members, but has ", members_.size(), ".");
  }
  positions_.reserve(members_.size());
  for (const Member& member : members_) {
    if (positions_.emplace(member.name, positions_.size()).second) continue;
    file.refuse("it has two members named ", quote(member.name), ".");
  }
  find_data(range, members_, end.directory_offset);
}

const Member* Archive::find(std::string_view name) const {
  const auto found = positions_.find(name);
  return found == positions_.end() ? nullptr : &members_[found->second];
}

std::string Archive::read(const Member& member, uint64_t limit, bool checks_crc) const {
  if (member.size > limit) {
    fail(Code::Format, "its member ", quote(member.name), " has ", member.size, " bytes, and the limit is ", limit,
         ".");
  }
  std::string bytes = read_start(member, member.size);
  if (const Checksum stored = Checksum::from_integer(Algorithm::Crc32, member.crc);
      checks_crc && crc_of(bytes) != stored) {
    fail(Code::Checksum, "the crc32 of its member ", quote(member.name), " is ", crc_of(bytes).hex(),
         ", but the file says ", stored.hex(), ". The file is damaged.");
  }
  return bytes;
}

std::string Archive::read_start(const Member& member, uint64_t size) const {
  check_readable(member);
  size = std::min(size, member.size);
  if (member.method == kStored) return file_->read(member.offset, size, "a zip member");
  std::string bytes(size, '\0');
  Window window;
  Task task;
  const uint64_t first = start_range(member, size).size;
  const stream::Source rest = window.source(*file_, member.offset + first, member.stored_size - first, task);
  const auto source = [&, has_begun = false]() mutable {
    return std::exchange(has_begun, true) ? rest() : window.view(*file_, member.offset, first);
  };
  flate::decompress(source, 0, std::as_writable_bytes(std::span(bytes)), size == member.size, task);
  return bytes;
}

FileRange Archive::start_range(const Member& member, uint64_t size) const {
  // A deflate stream starts with its table of codes.
  if (member.method != kStored) size = std::min<uint64_t>(size, 64 << 10) + 512;
  return {file_.get(), member.offset, std::min(size, member.stored_size)};
}

void Archive::locate(const Member& member, uint64_t start, uint64_t size, StoredPart& part) const {
  check_readable(member);
  if (start > member.size || size > member.size - start) {
    fail(Code::Format, "it needs ", size, " bytes from byte ", start, " of the member ", quote(member.name),
         ", which has ", member.size, ".");
  }
  part.file = file_;
  part.checksum = size == member.size ? Checksum::from_integer(Algorithm::Crc32, member.crc) : Checksum{};
  part.checksum_is_of_decoded = true;
  if (member.method == kStored) {
    part.offset = member.offset + start;
    part.stored_size = size;
    return;
  }
  part.offset = member.offset;
  part.stored_size = member.stored_size;
  part.encoding = "deflate";
  part.pieces = [size, range = Piece::Deflated{start, start + size == member.size}](const StoredPart& whole) {
    return std::vector<Piece>{{whole.offset, whole.stored_size, size, false, 0, {}, range}};
  };
}

void Archive::locate_after(const Member& member, std::string_view head, StoredPart& part) const {
  const uint64_t size = member.size - head.size();
  locate(member, head.size(), size, part);
  const auto head_crc = static_cast<uint32_t>(crc_of(head).as_integer());
  part.checksum = Checksum::from_integer(Algorithm::Crc32, flate::crc32_of_tail(member.crc, head_crc, size));
}

}  // namespace tensorspan::zip
