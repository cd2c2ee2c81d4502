# The stand-in for libcuda.so.1 that the GPU suite runs on. README.md describes it.

tensorspan_sources(test_driver_sources test/gpu/driver)
add_library(test_driver SHARED ${test_driver_sources})
target_compile_options(test_driver PRIVATE -O1 -ftree-vectorize -Wno-missing-field-initializers)
target_link_libraries(test_driver PRIVATE Threads::Threads)
target_link_options(test_driver PRIVATE
  "LINKER:-z,nodelete" "LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map")

add_executable(test_driver_client "${CMAKE_CURRENT_LIST_DIR}/client.c")
target_link_libraries(test_driver_client PRIVATE test_driver)
