# `npm run build:native` configures and builds this project; src/setup/native.ts passes the paths declared here.
cmake_minimum_required(VERSION 3.22)
project(tensorspan LANGUAGES C CXX)

option(TENSORSPAN_BUILD_TESTS "Build the GoogleTest program and the C interface's clients" OFF)
option(TENSORSPAN_WARNINGS_AS_ERRORS "Fail on compiler warnings" OFF)
set(TENSORSPAN_PLATFORM "" CACHE STRING "Node's <platform>-<arch>, which names the folder under prebuilds/")
set(TENSORSPAN_NODE_INCLUDE_DIRS "" CACHE STRING "Folders of node_api.h and napi.h; empty leaves out the addon")
set(TENSORSPAN_PYTHON_INCLUDE_DIRS "" CACHE STRING "Folders of Python.h and pyconfig.h; empty leaves out the extension")
set(TENSORSPAN_DLPACK_INCLUDE_DIR "" CACHE PATH "Folder of the official dlpack.h, which only tests use")
set(TENSORSPAN_PACKAGE_DIR "${PROJECT_SOURCE_DIR}" CACHE PATH "The package that gets the binaries")

include(cmake/compiler.cmake)
include(cmake/os.cmake)
include(cmake/sanitize.cmake)
include(cmake/libraries.cmake)
include(cmake/notices.cmake)
include(cmake/targets.cmake)

set(TENSORSPAN_PREBUILD_DIR "${TENSORSPAN_PACKAGE_DIR}/prebuilds/${TENSORSPAN_PLATFORM}")

find_package(Threads REQUIRED)

# pip is building the wheel, and says which Python it is for.
if(SKBUILD)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  if(Python_SOABI MATCHES "^cpython-[0-9]+t")
    message(FATAL_ERROR "tensorspan cannot run on a free-threaded build of Python. Use a standard build of 3.11 or later.")
  endif()
  set(TENSORSPAN_PYTHON_INCLUDE_DIRS ${Python_INCLUDE_DIRS})
endif()

# All that users run: the addon, the extension and the C library.
add_custom_target(product)

tensorspan_sources(core_sources native/core)
tensorspan_choose_backend(core_sources)
if(TENSORSPAN_SANITIZE STREQUAL "thread")
  list(FILTER core_sources INCLUDE REGEX "${TENSORSPAN_THREAD_SOURCES}")
endif()
add_library(tensorspan_core STATIC ${core_sources})
target_include_directories(tensorspan_core PUBLIC native native/include)
# Before glibc 2.34, shm_open lives in librt.
target_link_libraries(tensorspan_core PUBLIC Threads::Threads ${CMAKE_DL_LIBS} $<$<PLATFORM_ID:Linux>:rt>)
# src/setup/system.ts has the same list, with each system's packages.
tensorspan_use_library(tensorspan_core libzstd-dev HEADERS zstd.h LIBRARY zstd
  SYMBOLS ZSTD_compressStream2 ZSTD_decompressStream)
tensorspan_use_library(tensorspan_core libdeflate-dev HEADERS libdeflate.h LIBRARY deflate SYMBOLS libdeflate_crc32)
tensorspan_use_library(tensorspan_core zlib1g-dev HEADERS zlib.h LIBRARY z SYMBOLS deflate inflate crc32_combine)
tensorspan_use_library(tensorspan_core libssl-dev HEADERS openssl/sha.h openssl/opensslconf.h LIBRARY crypto
  SYMBOLS SHA256_Update)
tensorspan_use_library(tensorspan_core libutf8proc-dev HEADERS utf8proc.h LIBRARY utf8proc SYMBOLS utf8proc_map)
tensorspan_use_library(tensorspan_core libxxhash-dev HEADERS xxhash.h)
tensorspan_use_library(tensorspan_core rapidjson-dev HEADERS rapidjson/reader.h)
# Quantized bytes must be the same on every processor, so no multiplication may be fused with an addition.
tensorspan_sources(quant_codec_sources native/core/quant/codec)
set_source_files_properties(${quant_codec_sources} PROPERTIES COMPILE_OPTIONS "-ffp-contract=off;-fno-trapping-math")
# A seed gives the same values on processors with and without fused multiply-adds.
set_source_files_properties(native/core/compute/random.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set_source_files_properties(native/core/codec/xxh3_avx2.cpp PROPERTIES COMPILE_OPTIONS -mavx2)
endif()

tensorspan_sources(addon_sources native/node)
if(TENSORSPAN_NODE_INCLUDE_DIRS)
  tensorspan_add_node_addon(tensorspan_addon ${addon_sources})
  tensorspan_link_core(tensorspan_addon)
  tensorspan_publish(addon tensorspan_addon "${TENSORSPAN_PREBUILD_DIR}/tensorspan.node")
  foreach(folder IN LISTS TENSORSPAN_NODE_INCLUDE_DIRS)
    string(REGEX REPLACE "/include$" "" folder "${folder}")
    get_filename_component(name "${folder}" NAME)
    file(GLOB licences "${folder}/LICENSE*")
    tensorspan_add_notice(${name} ${licences})
  endforeach()
endif()

tensorspan_sources(extension_sources native/python)
if(TENSORSPAN_PYTHON_INCLUDE_DIRS)
  tensorspan_add_module(tensorspan_extension ${extension_sources})
  target_include_directories(tensorspan_extension SYSTEM PRIVATE ${TENSORSPAN_PYTHON_INCLUDE_DIRS})
  target_compile_definitions(tensorspan_extension PRIVATE Py_LIMITED_API=0x030B0000)
  tensorspan_link_core(tensorspan_extension)
  tensorspan_publish(extension tensorspan_extension "${TENSORSPAN_PACKAGE_DIR}/python/tensorspan/_native.abi3.so")
  install(FILES "$<TARGET_FILE:tensorspan_extension>" DESTINATION tensorspan RENAME _native.abi3.so)
endif()

tensorspan_sources(capi_sources native/capi)
add_library(tensorspan_capi SHARED ${capi_sources})
set_target_properties(tensorspan_capi PROPERTIES OUTPUT_NAME tensorspan)
target_include_directories(tensorspan_capi PUBLIC native/include)
tensorspan_link_core(tensorspan_capi)
tensorspan_publish(capi tensorspan_capi "${TENSORSPAN_PREBUILD_DIR}/libtensorspan${CMAKE_SHARED_LIBRARY_SUFFIX}")

tensorspan_publish_notices("${TENSORSPAN_PREBUILD_DIR}/THIRD-PARTY-NOTICES.txt")

if(TENSORSPAN_BUILD_TESTS)
  enable_testing()
  file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS native/test/*.cpp)
  list(FILTER test_sources EXCLUDE REGEX "/native/test/clients/")
  if(TENSORSPAN_SANITIZE STREQUAL "thread")
    list(FILTER test_sources INCLUDE REGEX "${TENSORSPAN_THREAD_SOURCES}")
  endif()
  find_package(GTest REQUIRED)
  add_executable(tensorspan_tests ${test_sources})
  target_link_libraries(tensorspan_tests PRIVATE tensorspan_core GTest::gtest_main)
  target_include_directories(tensorspan_tests SYSTEM PRIVATE ${TENSORSPAN_DLPACK_INCLUDE_DIR})
  # GoogleTest's macros take far longer to optimize than to run.
  target_compile_options(tensorspan_tests PRIVATE -O0)
  include(GoogleTest)
  gtest_discover_tests(tensorspan_tests DISCOVERY_MODE PRE_TEST TEST_FILTER -MatmulT.*)
  foreach(isa portable avx2 avx512)
    add_test(NAME MatmulT.${isa} COMMAND tensorspan_tests --gtest_filter=MatmulT.*)
    set_tests_properties(MatmulT.${isa} PROPERTIES
      ENVIRONMENT TENSORSPAN_ISA=${isa} SKIP_REGULAR_EXPRESSION "This processor lacks")
  endforeach()
  include(native/test/clients/clients.cmake)
  # What the TypeScript and Python tests load or start.
  add_custom_target(test_fixtures)
  add_dependencies(test_fixtures product peer_addon)
  if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
    include(test/gpu/driver/driver.cmake)
    add_dependencies(test_fixtures test_driver_client)
  endif()
endif()

# Not the extension, whose files each have tables of the same names.
foreach(target tensorspan_core tensorspan_addon tensorspan_tests test_driver)
  if(TARGET ${target})
    tensorspan_unify(${target})
  endif()
endforeach()

if(TENSORSPAN_SANITIZE)
  # The bindings are thin, so optimizing them would take longer than it saves.
  target_compile_options(tensorspan_addon PRIVATE -O0)
  target_compile_options(tensorspan_extension PRIVATE -O0)
  # The C library needs the C++ half of the runtime.
  set_target_properties(c_client PROPERTIES LINKER_LANGUAGE CXX)
  tensorspan_precompile(tensorspan_core)
  tensorspan_precompile(tensorspan_addon <napi.h>)
  tensorspan_precompile(tensorspan_extension)
  tensorspan_precompile(tensorspan_tests <gtest/gtest.h>)
endif()

if(TENSORSPAN_SANITIZE STREQUAL "address")
  include(native/fuzz/fuzz.cmake)
endif()
