#pragma once

#include "core/cpu/isa.h"

// For loops so plain that the compiler vectorizes them: one source serves every instruction set.
namespace tensorspan {

#ifdef TENSORSPAN_X86
TENSORSPAN_BEGIN_AVX2
template <auto Loop, typename... Arguments>
[[gnu::flatten]] void inlined_for_avx2(Arguments... arguments) {
  Loop(arguments...);
}
TENSORSPAN_END_TARGET

TENSORSPAN_BEGIN_AVX512
template <auto Loop, typename... Arguments>
[[gnu::flatten]] void inlined_for_avx512(Arguments... arguments) {
  Loop(arguments...);
}
TENSORSPAN_END_TARGET
#endif

/// The function `Loop`, as compiled for the active instruction set.
template <auto Loop>
decltype(Loop) vectorized() {
#ifdef TENSORSPAN_X86
  return []<typename... Arguments>(void (*portable)(Arguments...)) -> decltype(Loop) {
    const Isa isa = active_isa();
    if (isa == Isa::Avx512) return inlined_for_avx512<Loop, Arguments...>;
    return isa == Isa::Avx2 ? inlined_for_avx2<Loop, Arguments...> : portable;
  }(Loop);
#else
  return Loop;
#endif
}

}  // namespace tensorspan
