#pragma once

#include <string_view>

namespace tensorspan {

/// The instruction sets that kernels come in. Each includes those before it.
enum class Isa {
  Portable,
  /// With FMA, F16C and BMI2.
  Avx2,
  /// F, BW, DQ, VL and VNNI.
  Avx512,
};

/// "portable", "avx2" and "avx512".
std::string_view name_of(Isa isa);

/// The best that both the processor and the system support, or a lower one that `TENSORSPAN_ISA` names. It never
/// changes in a process. Throws `Code::InvalidArgument` for an unknown name.
Isa active_isa();

}  // namespace tensorspan

// Code between these and TENSORSPAN_END_TARGET may use the instruction set, and must run only when it is active. Flags
// for a whole file would also apply to the inline functions of its headers, and the linker may keep that copy for all.
// So every #include comes before them.
#if defined(__x86_64__)
#define TENSORSPAN_X86 1
#define TENSORSPAN_PRAGMA(text) _Pragma(#text)
#if defined(__clang__)
#define TENSORSPAN_BEGIN_TARGET(features) \
  TENSORSPAN_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define TENSORSPAN_END_TARGET TENSORSPAN_PRAGMA(clang attribute pop)
#else
#define TENSORSPAN_BEGIN_TARGET(features) TENSORSPAN_PRAGMA(GCC push_options) TENSORSPAN_PRAGMA(GCC target(features))
#define TENSORSPAN_END_TARGET TENSORSPAN_PRAGMA(GCC pop_options)
#endif
#define TENSORSPAN_BEGIN_AVX2 TENSORSPAN_BEGIN_TARGET("avx2,fma,f16c,bmi2")
#define TENSORSPAN_BEGIN_AVX512 \
  TENSORSPAN_BEGIN_TARGET("avx2,fma,f16c,bmi2,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")
#endif
