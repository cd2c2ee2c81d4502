#include "core/os/page_hints.h"

namespace tensorspan::os {

void prefer_huge_pages(std::span<std::byte>) {}

void leave_out_of_core_dumps(std::span<std::byte>) {}

bool has_unmapped_pages(std::span<std::byte>) { return false; }

void prefault(std::span<std::byte>, bool) {}

}  // namespace tensorspan::os
