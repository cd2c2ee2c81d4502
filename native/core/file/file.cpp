#include "core/file/file.h"

#include "core/memory/private.h"
#include "core/memory/stats.h"
#include "core/value/value.h"

namespace tensorspan {

std::string File::about(std::string_view name) const { return "Cannot read " + quote(name) + " from " + path_ + ": "; }

void File::check_range(uint64_t offset, uint64_t size, std::string_view what) const {
  if (offset <= size_ && size <= size_ - offset) return;
  refuse(what, " takes ", size, " bytes from byte ", offset, ", but the file has ", size_,
         ". It may be cut off; try downloading it again.");
}

void File::read(uint64_t offset, std::span<std::byte> out, std::string_view what) const {
  check_range(offset, out.size(), what);
  const size_t count = read_checked(offset, out);
  if (count < out.size()) refuse("it ends at byte ", offset + count, ", though its size is given as ", size_, ".");
}

std::string File::read(uint64_t offset, uint64_t size, std::string_view what) const {
  check_range(offset, size, what);
  std::string bytes(size, '\0');
  read(offset, std::as_writable_bytes(std::span(bytes)), what);
  return bytes;
}

FilePtr File::open_beside(const std::string& name) const {
  fail(Code::Unsupported, "Cannot read ", path_, ": it needs the file ", quote(name),
       " beside it, so it must be given by its path or URL.");
}

StoragePtr File::map(uint64_t offset, uint64_t size, bool) {
  check_range(offset, size, "a tensor");
  StoragePtr copy = allocate_private(size);
  read(offset, {copy->data(), size}, "a tensor");
  count_copy(size);
  return copy;
}

ExpectedReads expect_reads(std::span<const FileRange> ranges) {
  return ranges.empty() ? nullptr : ranges[0].file->expect(ranges);
}

}  // namespace tensorspan
