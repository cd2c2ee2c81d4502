#pragma once

#include "core/checkpoint/index.h"

// How reading adapts to files that are not on this machine.
namespace tensorspan {

/// What a read of the checkpoint's files costs.
File::Access access_of(const Index& index);

inline bool is_distant(const Index& index) { return access_of(index) == File::Access::Distant; }

/// The most threads that should take bytes from those files at once. Serial and distant ones are best read in order.
size_t most_readers(const Index& index);

/// Announces all that a verifying read of these entries will take from distant files.
[[nodiscard]] ExpectedReads expect_entries(const Index& index, std::span<const size_t> positions);

/// Announces the last bytes of these entries' encoded parts, where a format may keep the table of their pieces.
[[nodiscard]] ExpectedReads expect_piece_tables(const Index& index, std::span<const size_t> positions);

}  // namespace tensorspan
