#include "core/os/page_hints.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include "core/os/pages.h"

namespace tensorspan::os {
namespace {

long page_faults() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_minflt;
}

}  // namespace

void prefer_huge_pages(std::span<std::byte> pages) { madvise(pages.data(), pages.size(), MADV_HUGEPAGE); }

void leave_out_of_core_dumps(std::span<std::byte> pages) { madvise(pages.data(), pages.size(), MADV_DONTDUMP); }

bool has_unmapped_pages(std::span<std::byte> bytes) {
  const long before = page_faults();
  *static_cast<volatile std::byte*>(&bytes.front()) = {};
  *static_cast<volatile std::byte*>(&bytes.back()) = {};
  return page_faults() != before;
}

void prefault([[maybe_unused]] std::span<std::byte> bytes, [[maybe_unused]] bool is_filled) {
#ifdef MADV_POPULATE_WRITE
  const size_t lead = reinterpret_cast<uintptr_t>(bytes.data()) % page_size();
  // Reading maps many pages in each fault, but only those that exist.
  madvise(bytes.data() - lead, lead + bytes.size(), is_filled ? MADV_POPULATE_READ : MADV_POPULATE_WRITE);
#endif
}

}  // namespace tensorspan::os
