#include "core/formats/ztensor/manifest.h"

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

void check_distinct_names(const File& file, std::span<const Entry> entries) {
  if (const Entry* repeat = NameTable(entries).first_repeat()) {
    file.refuse("it has two tensors named ", quote(repeat->name), ".");
  }
}

}  // namespace tensorspan::ztensor
