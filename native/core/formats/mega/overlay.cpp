#include "core/formats/mega/overlay.h"

#include <algorithm>
#include <unordered_map>

#include "core/codec/checksum.h"
#include "core/formats/mega/metadata.h"
#include "core/formats/mega/spec.h"

namespace tensorspan::mega {
namespace {

constexpr uint64_t kBodyRun = uint64_t{64} << 10;

void check_body(const File& file, uint64_t start, uint64_t size, const Checksum& stored) {
  Cursor body(file, start, start + size, "its overlay");
  body.check_count(size, 1, "bytes");
  Hasher hasher(Algorithm::Sha256);
  for (uint64_t at = 0; at < size; at += kBodyRun) {
    hasher.update(std::as_bytes(std::span(body.bytes(std::min(kBodyRun, size - at)))));
  }
  if (hasher.finish() == stored) return;
  fail(Code::Checksum, "Cannot read ", file.path(), ": its overlay does not match its sha256. The file is damaged.");
}

}  // namespace

Overlay read_overlay(const File& file) {
  if (file.size() < kTrailerSize) return {file.size()};
  const uint64_t trailer_start = file.size() - kTrailerSize;
  Cursor trailer(file, trailer_start, file.size(), "its overlay");
  if (trailer.bytes(kOverlayMagic.size()) != kOverlayMagic) return {file.size()};

  const uint64_t generation = trailer.u64();
  const uint64_t start = trailer.u64();
  const uint64_t size = trailer.u64();
  const uint64_t payload_end = trailer.u64();
  if (generation == 0) file.refuse("its overlay has generation 0.");
  if (size == 0 || start < payload_end || start > trailer_start || size > trailer_start - start) {
    file.refuse("its overlay takes ", size, " bytes from byte ", start, ", which is not between the payload's end, ",
                payload_end, ", and the trailer, ", trailer_start, ".");
  }
  check_body(file, start, size, {Algorithm::Sha256, trailer.get<std::array<uint8_t, 32>>()});

  Cursor body(file, start, start + size, "its overlay");
  if (body.bytes(kOverlayMagic.size()) != kOverlayMagic) file.refuse("its overlay does not start with MGTF.");
  Value entries = read_metadata(body, body.u64());
  if (body.position() != start + size) file.refuse("its overlay has bytes after its entries.");
  for (size_t at = 0; at < entries.children.size(); at += 2) {
    const std::string& name = entries.children[at].text;
    if (is_geometry(name)) file.refuse("its overlay sets ", name, ", which only the header may.");
  }
  return {payload_end, std::move(entries)};
}

void apply_overlay(Value entries, Value& metadata) {
  if (entries.children.empty()) return;
  std::unordered_map<std::string, size_t> positions;
  for (size_t at = 0; at < metadata.children.size(); at += 2) positions.emplace(metadata.children[at].text, at);
  for (size_t at = 0; at < entries.children.size(); at += 2) {
    std::string& name = entries.children[at].text;
    if (const auto found = positions.find(name); found != positions.end()) {
      metadata.children[found->second + 1] = std::move(entries.children[at + 1]);
    } else {
      metadata.append(std::move(name), std::move(entries.children[at + 1]));
    }
  }
}

}  // namespace tensorspan::mega
