#include "core/zip/archive.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/codec/deflate.h"
#include "core/file/window.h"
#include "core/zip/records.h"

namespace tensorspan::zip {
namespace {

constexpr std::string_view kEndMagic = "PK\x05\x06";
constexpr uint64_t kMaxDirectorySize = uint64_t{256} << 20;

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

template <typename Record>
Record record_at(const File& file, uint64_t offset) {
  return Fields(file, file.read(offset, sizeof(Record), "its zip directory")).get<Record>();
}

/// The last end record whose comment fits in the file, and that comment. A zip64 one takes its place.
End64 find_end(const File& file, std::string& comment) {
  const uint64_t start = file.size() - std::min<uint64_t>(file.size(), sizeof(End) + kFull16);
  const std::string tail = file.read(start, file.size() - start, "its end");
  for (size_t at = tail.size(); at > 0 && (at = tail.rfind(kEndMagic, at - 1)) != tail.npos;) {
    Fields fields(file, std::string_view(tail).substr(at));
    if (fields.left() < sizeof(End)) continue;
    const auto end = fields.get<End>();
    if (fields.left() < end.comment_size) continue;
    comment = fields.text(end.comment_size);
    if (start + at >= sizeof(Locator)) {
      const auto locator = record_at<Locator>(file, start + at - sizeof(Locator));
      if (locator.magic == Locator::kMagic) return record_at<End64>(file, locator.offset);
    }
    return {.disk = end.disk,
            .count = end.count,
            .directory_size = end.directory_size,
            .directory_offset = end.directory_offset};
  }
  file.refuse(
      "it starts as a zip archive, but has no directory at its end. It may be cut off; try downloading it again.");
}

/// Leaves the offset of its local header in `offset`.
Member next_member(const File& file, Fields& directory) {
  const auto header = directory.get<CentralHeader>();
  if (header.magic != CentralHeader::kMagic) file.refuse("its zip directory is damaged.");
  const Facts facts = header.facts;
  Member member{.name = std::string(directory.text(facts.name_size)),
                .method = facts.method,
                .is_encrypted = (facts.flags & kEncryptedFlag) != 0,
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

/// Only the local header tells where the data starts. Members that overlap could make a small file decode to any size.
void find_data(const File& file, std::vector<Member>& members, uint64_t directory_offset) {
  std::vector<Member*> in_order;
  in_order.reserve(members.size());
  for (Member& member : members) in_order.push_back(&member);
  std::ranges::sort(in_order, {}, &Member::offset);
  uint64_t end = 0;
  for (Member* member : in_order) {
    const auto refuse = [&](const char* why) { file.refuse("its member ", quote(member->name), why); };
    if (member->offset < end) refuse(" overlaps another.");
    if (member->offset >= directory_offset) refuse(" is not where the zip directory says.");
    const std::string bytes = file.read(member->offset, sizeof(LocalHeader) + member->name.size(), "a zip member");
    const auto header = Fields(file, bytes).get<LocalHeader>();
    if (header.magic != LocalHeader::kMagic || header.facts.name_size != member->name.size() ||
        !bytes.ends_with(member->name)) {
      refuse(" is not where the zip directory says.");
    }
    member->offset += bytes.size() + header.facts.extra_size;
    if (member->offset > directory_offset || member->stored_size > directory_offset - member->offset) {
      refuse(" runs past the end of the archive's data.");
    }
    end = member->offset + member->stored_size;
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

Archive::Archive(FilePtr opened) : file_(std::move(opened)) {
  const File& file = *file_;
  const End64 end = find_end(file, comment_);
  if (end.magic != End64::kMagic) file.refuse("its zip64 end record is damaged.");
  if (end.disk != 0) file.refuse("it is one part of a zip archive that is split over several files.");
  if (end.directory_size > kMaxDirectorySize) {
    file.refuse("its zip directory has ", +end.directory_size, " bytes, and the limit is ", kMaxDirectorySize, ".");
  }
  const std::string bytes = file.read(end.directory_offset, end.directory_size, "its zip directory");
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
  find_data(file, members_, end.directory_offset);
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
