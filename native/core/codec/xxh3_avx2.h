#pragma once

#include <cstddef>
#include <cstdint>

/// xxHash picks its instructions when it is compiled, so its long loops are built a second time for AVX2.
namespace tensorspan::xxh3_avx2 {

uint64_t hash(const void* data, size_t size);
/// `state` is an `XXH3_state_t`, which has the same fields in both builds.
void update(void* state, const void* data, size_t size);

}  // namespace tensorspan::xxh3_avx2
