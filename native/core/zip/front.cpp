#include "core/zip/front.h"

#include <algorithm>
#include <cstring>

#include "core/base/error.h"
#include "core/value/value.h"
#include "core/zip/records.h"

namespace tensorspan::zip {
namespace {

constexpr std::string_view kDescriptorMagic = "PK\x07\x08";
/// A descriptor with sizes of 64 bits is this much longer.
constexpr size_t kWideSizes = 8;

template <typename Record>
std::optional<Record> record_in(std::string_view bytes, size_t offset) {
  if (offset > bytes.size() || bytes.size() - offset < sizeof(Record)) return {};
  Record record;
  std::memcpy(&record, bytes.data() + offset, sizeof record);
  return record;
}

}  // namespace

std::optional<Front::Header> Front::next_header() {
  const auto local = record_in<LocalHeader>(bytes_, position_);
  if (!local) return {};
  if (local->magic != LocalHeader::kMagic) {
    fail(Code::Format, position_ == 0 ? "no zip archive starts." : "its zip archive lacks a member that it needs.");
  }
  const Facts facts = local->facts;
  const size_t name_start = position_ + sizeof(LocalHeader);
  const size_t offset = name_start + facts.name_size + facts.extra_size;
  if (offset > bytes_.size()) return {};
  const std::string_view name = bytes_.substr(name_start, facts.name_size);
  if (facts.method != kStored || (facts.flags & kEncryptedFlag) != 0) {
    fail(Code::Format, "its member ", quote(name), " is compressed or encrypted.");
  }
  return Header{name, offset, (facts.flags & kDescriptorFlag) != 0, facts.crc, facts.size};
}

std::optional<Front::Contents> Front::contents_of(const Header& header) {
  const std::string_view rest = bytes_.substr(header.offset);
  if (!header.has_descriptor) {
    if (header.size > rest.size()) return {};
    position_ = header.offset + header.size;
    return Contents{rest.substr(0, header.size), header.crc};
  }
  // The data ends at the first descriptor that states its own distance from the start.
  for (size_t size = rest.find(kDescriptorMagic); size != rest.npos; size = rest.find(kDescriptorMagic, size + 1)) {
    const auto descriptor = record_in<DataDescriptor>(rest, size);
    const auto next = record_in<uint32_t>(rest, size + sizeof(DataDescriptor));
    if (!next) return {};
    if (descriptor->stored_size != size) continue;
    const bool is_wide = *next != LocalHeader::kMagic && *next != CentralHeader::kMagic;
    position_ = header.offset + size + sizeof(DataDescriptor) + (is_wide ? kWideSizes : 0);
    return Contents{rest.substr(0, size), descriptor->crc};
  }
  return {};
}

uint32_t Front::crc_of(const Header& header, uint64_t size, std::string_view after) {
  if (!header.has_descriptor && header.size == std::min<uint64_t>(size, kFull32)) return header.crc;
  const auto descriptor = record_in<DataDescriptor>(after, 0);
  if (!header.has_descriptor || !descriptor || descriptor->magic != DataDescriptor::kMagic ||
      descriptor->stored_size != static_cast<uint32_t>(size)) {
    fail(Code::Format, "its data does not end after the ", size, " bytes that it should have.");
  }
  return descriptor->crc;
}

}  // namespace tensorspan::zip
