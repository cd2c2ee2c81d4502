// No C++ library header belongs here: the linker could give this file's AVX2 copy of an inline function to everyone.
#include "core/codec/xxh3_avx2.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace tensorspan::xxh3_avx2 {

uint64_t hash(const void* data, size_t size) { return XXH3_64bits(data, size); }

void update(void* state, const void* data, size_t size) {
  XXH3_64bits_update(static_cast<XXH3_state_t*>(state), data, size);
}

}  // namespace tensorspan::xxh3_avx2
