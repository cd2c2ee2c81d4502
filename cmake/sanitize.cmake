# The instrumented builds, which scripts/sanitize/build.ts makes with Clang.

set(TENSORSPAN_SANITIZE "" CACHE STRING "`address` (with undefined behaviour, and coverage for the fuzzers) or `thread`")
if(NOT TENSORSPAN_SANITIZE)
  return()
endif()

# Without NDEBUG, so that assertions run.
set(CMAKE_C_FLAGS_RELEASE -O1)
set(CMAKE_CXX_FLAGS_RELEASE -O1)
# Instrumented loops often cannot be unrolled as their pragmas ask.
add_compile_options(-gline-tables-only -fno-omit-frame-pointer -Wno-pass-failed)

if(TENSORSPAN_SANITIZE STREQUAL "thread")
  add_compile_options(-fsanitize=thread)
  add_link_options(-fsanitize=thread)
  # Only the tests of the pool, the ring and the link are built, with what they need of the core.
  string(JOIN "|" TENSORSPAN_THREAD_SOURCES "/test/(contention|link|pool|ring)_test" "/core/(base|os|cpu|memory|ring)/"
    "/core/link/(borrowing|device_link|frame_|link|loans|notice_socket|peer_segments|pending_notices|retention)" "/core/file/(file\\.|local_file|mapping|path)"
    "/core/cuda/(cache|context|device|ipc|loader|pins|releases|segment|storage)" "/core/tensor/(dtype|tensor)"
    "/core/value/value")
elseif(TENSORSPAN_SANITIZE STREQUAL "address")
  # Kernels parse nothing, and tracing their comparisons would slow every suite.
  file(WRITE "${PROJECT_BINARY_DIR}/uncovered.txt"
    "src:*/core/compute/*\nsrc:*/core/matmul/*\nsrc:*/core/quant/*/*\nsrc:*/core/tensor/converter.cpp\n"
    "src:*/core/tensor/tile.cpp\nsrc:*/native/test/*\nsrc:*/native/node/*\nsrc:*/native/python/*\n")
  add_compile_options(-fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all
    -fsanitize-coverage-ignorelist=uncovered.txt)
  # libstdc++ then checks the indices of spans, string views and vectors, and that an optional has a value.
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
  # Unrolled and instrumented, each of these takes up to a minute to optimize.
  file(GLOB product_kernels native/core/quant/matmul/*.cpp native/core/matmul/avx*.cpp native/core/matmul/portable.cpp)
  set_source_files_properties(${product_kernels} PROPERTIES COMPILE_OPTIONS -O0)
else()
  message(FATAL_ERROR "TENSORSPAN_SANITIZE is `address` or `thread`, not `${TENSORSPAN_SANITIZE}`.")
endif()

# Parses the standard library, and the headers that follow, once for all of `target`'s sources.
function(tensorspan_precompile target)
  target_precompile_headers(${target} PRIVATE <algorithm> <array> <atomic> <chrono> <cmath> <condition_variable>
    <filesystem> <functional> <map> <memory> <mutex> <optional> <set> <span> <string> <thread> <unordered_map>
    <unordered_set> <variant> <vector> ${ARGN})
  target_compile_options(${target} PRIVATE "SHELL:-Xclang -fno-pch-timestamp")
  # A precompiled header serves only the flags that it was made with.
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    get_source_file_property(options "${source}" COMPILE_OPTIONS)
    if(options)
      set_source_files_properties("${source}" PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
    endif()
  endforeach()
endfunction()
