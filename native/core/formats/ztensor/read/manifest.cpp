#include "core/formats/ztensor/manifest.h"

#include <algorithm>

#include "core/checkpoint/in_a_row.h"
#include "core/checkpoint/name_table.h"
#include "core/formats/ztensor/frames.h"
#include "core/memory/private.h"

namespace tensorspan::ztensor {

Manifest::Manifest(File& file, uint64_t offset, uint64_t size) : offset_(offset), size_(size) {
  if (size > kMaxManifestSize) file.refuse("its manifest has ", size, " bytes; the limit is ", kMaxManifestSize, ".");
  file.check_range(offset, size, "its manifest");
  storage_ = allocate_private(size);
  file.read(offset, {storage_->data(), size}, "its manifest");
}

Manifest Manifest::before_length(File& file, uint64_t trailer) {
  if (file.size() > kMagicSize + trailer) {
    const uint64_t end = file.size() - trailer;
    const auto size = integer_at<uint64_t>(file.read(end, sizeof(uint64_t), "its manifest's length"), 0);
    if (size > 0 && size <= end - kMagicSize) return {file, end - size, size};
  }
  file.refuse("its ", file.size(), " bytes do not end with a zTensor manifest. It may be cut off; try downloading it ",
              "again.");
}

void Manifest::check_blobs(const Entry& entry) const {
  for (const StoredPart& part : entry.parts) {
    if (part.offset >= kMagicSize && part.offset <= offset_ && part.stored_size <= offset_ - part.offset) continue;
    fail(Code::Format, "its ", quote(part.role), " takes ", part.stored_size, " bytes from byte ", part.offset,
         ", but the file's data lies from ", kMagicSize, " to ", offset_, ".");
  }
}

void refuse_if_last_in_row(const File& file, uint64_t unused) {
  constexpr uint64_t kMostPadding = 4096;
  if (unused < kMagicSize) return;
  const uint64_t start = std::max(unused - std::min(unused, kMostPadding), kMagicSize);
  const std::string bytes = file.read(start, unused + kMagicSize - start, "its data");
  if (bytes.find(file.read(0, kMagicSize, "its magic number")) != bytes.npos) refuse_in_a_row(file, "zTensor files");
}

void Manifest::check_alone(const File& file, std::span<const Entry> entries) const {
  uint64_t end = kMagicSize;
  for (const Entry& entry : entries) {
    for (const StoredPart& part : entry.parts) end = std::max(end, part.offset + part.stored_size);
  }
  if (end < offset_) refuse_if_last_in_row(file, offset_ - end);
}

void check_distinct_names(const File& file, std::span<const Entry> entries) {
  if (const Entry* repeat = NameTable(entries).first_repeat()) {
    file.refuse("it has two tensors named ", quote(repeat->name), ".");
  }
}

}  // namespace tensorspan::ztensor
