# One program for all the native fuzz targets, which `npm run fuzz` builds.
tensorspan_sources(fuzz_sources native/fuzz)
add_executable(tensorspan_fuzz EXCLUDE_FROM_ALL ${fuzz_sources})
target_link_libraries(tensorspan_fuzz PRIVATE tensorspan_core)
# Only the product's branches are worth exploring.
target_compile_options(tensorspan_fuzz PRIVATE -fno-sanitize=fuzzer-no-link -Qunused-arguments)
# The functions that are replaced are `Checksum::operator==`, in checkpoint.cpp, `kill`, in wire.cpp, and
# `pthread_getattr_np`, in thread_start.cpp.
target_link_options(tensorspan_fuzz PRIVATE
  -fsanitize=fuzzer "LINKER:--wrap=_ZNK10tensorspan8ChecksumeqERKS0_" "LINKER:--wrap=kill"
  "LINKER:--wrap=pthread_getattr_np")
tensorspan_precompile(tensorspan_fuzz)

# libFuzzer for Node, which loads no sanitizer's runtime. Jazzer.js has the like, but only built for glibc 2.38.
execute_process(COMMAND "${CMAKE_CXX_COMPILER}" "-print-file-name=libclang_rt.fuzzer_no_main-${CMAKE_SYSTEM_PROCESSOR}.a"
  OUTPUT_VARIABLE libfuzzer OUTPUT_STRIP_TRAILING_WHITESPACE)
tensorspan_add_node_addon(tensorspan_fuzz_node EXCLUDE_FROM_ALL native/fuzz/node_driver.c)
set_target_properties(tensorspan_fuzz_node PROPERTIES LINKER_LANGUAGE CXX)
target_compile_options(tensorspan_fuzz_node PRIVATE -fno-sanitize=all -Qunused-arguments)
target_link_options(tensorspan_fuzz_node PRIVATE -fno-sanitize=all)
target_link_libraries(tensorspan_fuzz_node PRIVATE "${libfuzzer}" Threads::Threads)
