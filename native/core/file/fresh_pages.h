#pragma once

#include "core/file/file.h"

// Shared memory has no huge pages, and faulting its pages in one by one costs ten times as much as filling them.
namespace tensorspan {

/// Readies shared memory for being overwritten. Its contents are lost.
void populate_for_writing(std::span<std::byte> out);

/// `File::read` into `out`, which lies in `storage`: a shared block, or a snapshot that has not been handed out.
void read_into_segment(const File& file, uint64_t offset, std::span<std::byte> out, Storage& storage);

}  // namespace tensorspan
