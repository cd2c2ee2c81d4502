#include "core/checkpoint/read/access.h"

#include <algorithm>

#include "core/os/cores.h"

namespace tensorspan {
namespace {

constexpr uint64_t kPieceTableSize = 1024;

/// `range_of` gives the range that is wanted of a part, which may be empty.
template <typename RangeOf>
ExpectedReads expect_parts(const Index& index, std::span<const size_t> positions, RangeOf&& range_of) {
  if (!is_distant(index)) return nullptr;
  std::vector<FileRange> ranges;
  for (const size_t position : positions) {
    for (const StoredPart& part : index.entries.at(position).parts) {
      if (const FileRange range = range_of(part); range.file != nullptr && range.size > 0) ranges.push_back(range);
    }
  }
  return expect_reads(ranges);
}

}  // namespace

File::Access access_of(const Index& index) {
  for (const Entry& entry : index.entries) {
    for (const StoredPart& part : entry.parts) {
      if (part.file) return part.file->access();
    }
  }
  return File::Access::Local;
}

size_t most_readers(const Index& index) {
  const File::Access access = access_of(index);
  return access == File::Access::Local || access == File::Access::Memory ? os::core_count() : 1;
}

ExpectedReads expect_entries(const Index& index, std::span<const size_t> positions) {
  return expect_parts(index, positions, [](const StoredPart& given) {
    const StoredPart& part = given.view ? given.view->storage->whole : given;
    return FileRange{part.file.get(), part.offset, part.chunks ? 0 : part.stored_size};
  });
}

ExpectedReads expect_piece_tables(const Index& index, std::span<const size_t> positions) {
  return expect_parts(index, positions, [](const StoredPart& part) {
    const uint64_t size = part.pieces ? std::min(part.stored_size, kPieceTableSize) : 0;
    return FileRange{part.file.get(), part.offset + part.stored_size - size, size};
  });
}

}  // namespace tensorspan
