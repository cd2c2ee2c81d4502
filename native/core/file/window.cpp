#include "core/file/window.h"

#include <sys/mman.h>

#include <algorithm>

#include "core/memory/private.h"
#include "core/memory/segment.h"

namespace tensorspan {
namespace {

/// Below this, reading is cheaper than mapping and unmapping.
constexpr uint64_t kSmallestMapped = uint64_t{256} << 10;
/// How much is taken at once when ranges follow one another. Mapped pages cost nothing until they are touched.
constexpr uint64_t kMappedAhead = uint64_t{8} << 20;
constexpr uint64_t kReadAhead = uint64_t{128} << 10;
/// Padding that may lie between ranges which count as following one another.
constexpr uint64_t kLargestGap = uint64_t{64} << 10;

}  // namespace

std::span<const std::byte> Window::view(const File& file, uint64_t offset, uint64_t size) {
  file.check_range(offset, size, "its data");
  if (size == 0) return {};
  const bool is_further = file_ == &file && offset >= offset_;
  const uint64_t end = offset_ + bytes_.size();
  if (!is_further || offset + size > end) {
    const uint64_t ahead = is_further && offset <= end + kLargestGap ? (may_map_ ? kMappedAhead : kReadAhead) : 0;
    move_to(file, offset, std::clamp(ahead, size, file.size() - offset));
  }
  return bytes_.subspan(offset - offset_, size);
}

void Window::move_to(const File& file, uint64_t offset, uint64_t size) {
  release();
  if (may_map_ && size >= kSmallestMapped) {
    const uint64_t lead = offset % page_size();
    void* base = mmap(nullptr, lead + size, PROT_READ, MAP_SHARED, file.fd(), static_cast<off_t>(offset - lead));
    if (base != MAP_FAILED) mapping_ = {static_cast<std::byte*>(base), lead + size};
  }
  if (mapping_.empty()) {
    if (!buffer_ || buffer_->size() < size) buffer_ = allocate_private(size);
    file.read(offset, {buffer_->data(), size}, "its data");
    bytes_ = {buffer_->data(), size};
  } else {
    bytes_ = mapping_.last(size);
  }
  file_ = &file;
  offset_ = offset;
}

void Window::shed() {
  if (!mapping_.empty()) madvise(mapping_.data(), mapping_.size(), MADV_DONTNEED);
}

void Window::release() {
  if (!mapping_.empty()) munmap(mapping_.data(), mapping_.size());
  mapping_ = {};
  file_ = nullptr;
}

}  // namespace tensorspan
