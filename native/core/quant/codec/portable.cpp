#include "core/quant/codec/codec.h"

namespace tensorspan::quant {
namespace {

constexpr size_t kLanes = 4;
using Floats [[gnu::vector_size(16)]] = float;

inline Floats lesser(Floats a, Floats b) { return a < b ? a : b; }
inline Floats greater(Floats a, Floats b) { return a > b ? a : b; }

inline void widen(Bytes codes, Floats* out) {
  int8_t narrow[16];
  float wide[16];
  std::memcpy(narrow, &codes, sizeof narrow);
#pragma GCC unroll 1
  for (size_t i = 0; i < 16; ++i) wide[i] = narrow[i];
  std::memcpy(out, wide, sizeof wide);
}

inline Bytes look_up(Bytes table, Bytes indices) {
  Bytes found{};
  for (size_t i = 0; i < 16; ++i) found[i] = table[indices[i]];
  return found;
}

#include "core/quant/codec/kernels.h"

}  // namespace

constinit const Codecs kPortableCodecs{kRows, is_within};

}  // namespace tensorspan::quant
