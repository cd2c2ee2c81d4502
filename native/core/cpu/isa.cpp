#include "core/cpu/isa.h"

#include <algorithm>
#include <cstdlib>

#include "core/base/error.h"

namespace tensorspan {
namespace {

/// The compiler's checks include whether the system saves the wider registers.
Isa best_isa() {
#ifdef TENSORSPAN_X86
  // Every processor that has these three has F16C too.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2")) {
    return Isa::Portable;
  }
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
                          __builtin_cpu_supports("avx512vnni");
  return has_avx512 ? Isa::Avx512 : Isa::Avx2;
#else
  return Isa::Portable;
#endif
}

Isa choose_isa() {
  const char* setting = std::getenv("TENSORSPAN_ISA");
  if (setting == nullptr || *setting == '\0') return best_isa();
  for (const Isa isa : {Isa::Portable, Isa::Avx2, Isa::Avx512}) {
    if (name_of(isa) == setting) return std::min(isa, best_isa());
  }
  fail(Code::InvalidArgument, R"(Expected TENSORSPAN_ISA to be "portable", "avx2" or "avx512", but got ")", setting,
       "\".");
}

}  // namespace

std::string_view name_of(Isa isa) { return isa == Isa::Avx512 ? "avx512" : isa == Isa::Avx2 ? "avx2" : "portable"; }

Isa active_isa() {
  static const Isa isa = choose_isa();
  return isa;
}

}  // namespace tensorspan
