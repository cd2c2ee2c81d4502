# Programs that use the C interface as an outsider would: in C, against the official dlpack.h.

add_executable(c_client "${CMAKE_CURRENT_LIST_DIR}/c_client.c")
target_include_directories(c_client SYSTEM PRIVATE ${TENSORSPAN_DLPACK_INCLUDE_DIR})
target_compile_options(c_client PRIVATE -pedantic)
target_link_libraries(c_client PRIVATE tensorspan_capi Threads::Threads)
add_test(NAME c_client COMMAND c_client)

# test/dlpack loads this one. It links nothing of ours.
if(TENSORSPAN_NODE_INCLUDE_DIRS)
  tensorspan_add_node_addon(peer_addon "${CMAKE_CURRENT_LIST_DIR}/peer_addon.c")
  target_include_directories(peer_addon PRIVATE "${PROJECT_SOURCE_DIR}/native/include")
  target_include_directories(peer_addon SYSTEM PRIVATE ${TENSORSPAN_DLPACK_INCLUDE_DIR})
endif()
