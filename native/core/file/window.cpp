#include "core/file/window.h"

#include <algorithm>

#include "core/memory/private.h"

namespace tensorspan {
namespace {

/// How much is read at once of a long range, and when short ones follow one another.
constexpr uint64_t kReadAtOnce = uint64_t{256} << 10;
constexpr uint64_t kFirstDistantRun = uint64_t{4} << 10;
/// Padding that may lie between ranges which count as following one another.
constexpr uint64_t kLargestGap = uint64_t{16} << 10;

}  // namespace

std::span<const std::byte> Window::view(const File& file, uint64_t offset, uint64_t size) {
  file.check_range(offset, size, "its data");
  if (size == 0) return {};
  const bool is_further = file_ == &file && offset >= offset_;
  const uint64_t end = offset_ + bytes_.size();
  if (!is_further || offset + size > end) {
    const bool reads_ahead = file.is_local() && is_further && offset <= end + kLargestGap && size <= kReadAtOnce / 4;
    const uint64_t length = reads_ahead ? std::min(kReadAtOnce, file.size() - offset) : size;
    file_ = nullptr;
    if (!buffer_ || buffer_->size() < length) buffer_ = allocate_private(length);
    bytes_ = {buffer_->data(), length};
    file.read(offset, bytes_, "its data");
    file_ = &file;
    offset_ = offset;
  }
  return bytes_.subspan(offset - offset_, size);
}

stream::Source Window::source(const File& file, uint64_t offset, uint64_t size, Task& task) {
  // The reader may want only the start of the range, so distant bytes are fetched ahead only once it has taken some.
  uint64_t step = file.access() == File::Access::Distant ? kFirstDistantRun : kReadAtOnce;
  return [this, &file, &task, offset, end = offset + size, step, expected = ExpectedReads()]() mutable {
    task.advance();
    const FileRange rest{&file, offset, end - offset};
    if (step == kReadAtOnce && !expected) expected = expect_reads({&rest, 1});
    const auto run = view(file, offset, std::min(step, rest.size));
    offset += run.size();
    step = std::min(8 * step, kReadAtOnce);
    return run;
  };
}

}  // namespace tensorspan
