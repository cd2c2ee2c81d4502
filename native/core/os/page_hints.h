#pragma once

#include <cstddef>
#include <span>

// Advice that makes memory faster or cheaper to use. A system may ignore all of it.
namespace tensorspan::os {

/// Asks for huge pages, which are several times faster to touch for the first time.
void prefer_huge_pages(std::span<std::byte> pages);

/// Keeps sparse shared memory out of core dumps, since a dump would fill every hole with real pages.
void leave_out_of_core_dumps(std::span<std::byte> pages);

/// Whether `prefault` would save time, because the pages at the ends of `bytes` are not mapped yet. It overwrites the
/// first byte and the last.
bool has_unmapped_pages(std::span<std::byte> bytes);

/// Takes the page faults of a range of shared memory all at once. `is_filled` says that its pages exist already.
void prefault(std::span<std::byte> bytes, bool is_filled);

}  // namespace tensorspan::os
