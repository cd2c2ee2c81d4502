#pragma once

#include <cstddef>

// Claims on a system that has no range locks. A table after a segment's last page counts the claims on each part of
// it. Nothing lowers the counts of a process that ends, so the blocks that it claimed are never reused: memory may be
// lost, but no process sees another's data in it. Where there are range locks, segments have no table.
namespace tensorspan {

class Segment;

/// Where the table of a segment of `size` bytes starts, and where it ends. Both are `size` where there are range locks.
size_t claim_table_begin(size_t size);
size_t claim_table_end(size_t size);

// These three are thread-safe, and find and change nothing in a segment that has no table.

void raise_claim_count(const Segment& segment, size_t offset, size_t size);
void lower_claim_count(const Segment& segment, size_t offset, size_t size);
/// Whether any process, this one included, claims the range or a close neighbour of it.
bool has_claim_count(const Segment& segment, size_t offset, size_t size);

}  // namespace tensorspan
