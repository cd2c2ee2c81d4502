#include "core/os/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "core/base/round.h"

namespace tensorspan::os {
namespace {

std::byte* map_pages(std::byte* at, size_t size, int flags, int fd, uint64_t offset) {
  if (at != nullptr) flags |= MAP_FIXED;
  void* const base = mmap(at, size, PROT_READ | PROT_WRITE, flags, fd, static_cast<off_t>(offset));
  return base == MAP_FAILED ? nullptr : static_cast<std::byte*>(base);
}

void advise_whole_pages(std::span<const std::byte> bytes, int advice) {
  const auto begin = reinterpret_cast<uintptr_t>(bytes.data());
  const uintptr_t first = round_up(begin, page_size());
  const uintptr_t last = (begin + bytes.size()) / page_size() * page_size();
  if (first < last) madvise(reinterpret_cast<void*>(first), last - first, advice);
}

}  // namespace

size_t page_size() {
  static const auto size = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  return size;
}

void* allocate_aligned(size_t size, size_t alignment) {
  void* memory = nullptr;
  const int error = posix_memalign(&memory, alignment, size);
  if (error == 0) return memory;
  errno = error;
  return nullptr;
}

void free_aligned(void* memory) { std::free(memory); }

std::byte* map_private_pages(size_t size) { return map_pages(nullptr, size, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }

std::byte* map_file(int fd, uint64_t offset, size_t size, Writes writes, std::byte* at) {
  return map_pages(at, size, writes == Writes::Shared ? MAP_SHARED : MAP_PRIVATE | MAP_NORESERVE, fd, offset);
}

void unmap(std::span<std::byte> pages) { munmap(pages.data(), pages.size()); }

void drop_pages(std::span<const std::byte> bytes) { advise_whole_pages(bytes, MADV_DONTNEED); }

void offer_pages(std::span<const std::byte> bytes) { advise_whole_pages(bytes, MADV_FREE); }

}  // namespace tensorspan::os
