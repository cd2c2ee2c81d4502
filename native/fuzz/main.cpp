// libFuzzer's entry points. TENSORSPAN_FUZZ_TARGET chooses the target.

#include <sys/time.h>

#include <csignal>
#include <cstdlib>
#include <map>

#include "fuzz.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

namespace {

using namespace tensorspan::fuzz;

/// Of CPU time. libFuzzer's own limit is on wall time, which a busy machine would exceed.
constexpr time_t kSecondsPerInput = 10;

void (*target)(std::string_view) = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int*, char***) {
  const std::map<std::string_view, decltype(target)> targets{
      {"checkpoint", checkpoint}, {"pickle", pickle}, {"config", config}, {"wire", messages}, {"dlpack", dlpack}};
  const char* name = std::getenv("TENSORSPAN_FUZZ_TARGET");
  require(name != nullptr && targets.contains(name), "TENSORSPAN_FUZZ_TARGET names a target");
  target = targets.at(name);
  std::signal(SIGPROF, [](int) { require(false, "an input takes bounded time"); });
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const itimerval limit{{}, {kSecondsPerInput, 0}};
  const itimerval none{};
  setitimer(ITIMER_PROF, &limit, nullptr);
  target({reinterpret_cast<const char*>(data), size});
  setitimer(ITIMER_PROF, &none, nullptr);
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  const size_t mutated = target == checkpoint && seed % 4 != 0 ? mutate_header(data, size, most) : 0;
  return mutated != 0 ? mutated : LLVMFuzzerMutate(data, size, most);
}
