# Functions that declare the project's kinds of target.

# Sets `result` to the C++ sources under `folder`.
function(tensorspan_sources result folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${folder}/*.cpp")
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

# Declares a plug-in whose undefined symbols come from the program that loads it.
function(tensorspan_add_module target)
  add_library(${target} MODULE ${ARGN})
  set_target_properties(${target} PROPERTIES PREFIX "")
  if(APPLE)
    target_link_options(${target} PRIVATE "LINKER:-undefined,dynamic_lookup")
  endif()
endfunction()

# Declares `<target>.node` in the build folder, from the sources that follow.
function(tensorspan_add_node_addon target)
  tensorspan_add_module(${target} ${ARGN})
  set_target_properties(${target} PROPERTIES SUFFIX ".node")
  target_include_directories(${target} SYSTEM PRIVATE ${TENSORSPAN_NODE_INCLUDE_DIRS})
  # Without the last one, terminating a worker thread in the middle of a native call aborts the process.
  target_compile_definitions(${target} PRIVATE
    NAPI_VERSION=8 NAPI_CPP_EXCEPTIONS NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS)
endfunction()

# Links the core into a shared object without exporting any of it.
function(tensorspan_link_core target)
  target_link_libraries(${target} PRIVATE tensorspan_core)
  if(NOT APPLE)
    # The core runs a background thread and hands out deleters, so its code must never be unloaded.
    target_link_options(${target} PRIVATE "LINKER:-z,nodelete" "LINKER:--exclude-libs,ALL" "LINKER:--gc-sections")
  endif()
endfunction()

# Declares the target `name`, which puts the file that `target` builds at `destination`.
# It goes there by rename, because writing over a mapped library crashes the processes that use it.
function(tensorspan_publish name target destination)
  get_filename_component(folder "${destination}" DIRECTORY)
  string(MD5 build_id "${PROJECT_BINARY_DIR}")
  set(staged "${destination}.${build_id}.tmp")
  add_custom_command(
    OUTPUT "${destination}"
    COMMAND "${CMAKE_COMMAND}" -E make_directory "${folder}"
    COMMAND "${CMAKE_COMMAND}" -E copy "$<TARGET_FILE:${target}>" "${staged}"
    COMMAND "${CMAKE_COMMAND}" -E rename "${staged}" "${destination}"
    DEPENDS ${target}
    VERBATIM)
  add_custom_target(${name} ALL DEPENDS "${destination}")
  add_dependencies(product ${name})
endfunction()

# Compiles the sources of each of `target`'s folders in units of up to six. The small files share most of their headers
# and templates, so this takes about half the time, and a larger unit would make an edit wait too long. Kernels and
# codecs stay apart: each has its own instruction set or macros, and how it is inlined must not depend on its neighbours.
function(tensorspan_unify target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  # GCC stops inlining once a large unit has grown by 40%, which would slow a save of many small tensors by 6%.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:--param=inline-unit-growth=200>)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources EXCLUDE REGEX "/native/core/(codec|compute|cpu|matmul|quant|tensor)/")
  foreach(source IN LISTS sources)
    get_filename_component(folder "${source}" DIRECTORY)
    file(RELATIVE_PATH folder "${PROJECT_SOURCE_DIR}" "${folder}")
    string(MAKE_C_IDENTIFIER "${folder}" group)
    list(APPEND groups ${group})
    list(APPEND files_of_${group} "${source}")
  endforeach()
  list(REMOVE_DUPLICATES groups)
  foreach(group IN LISTS groups)
    list(LENGTH files_of_${group} count)
    set(position 0)
    foreach(source IN LISTS files_of_${group})
      math(EXPR unit "${position} * ((${count} + 5) / 6) / ${count}")
      math(EXPR position "${position} + 1")
      set_source_files_properties("${source}" PROPERTIES UNITY_GROUP ${group}_${unit})
    endforeach()
  endforeach()
endfunction()
