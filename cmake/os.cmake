# Chooses the backend of native/core/os.

if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  set(default_os linux)
else()
  set(default_os posix)
endif()
set(TENSORSPAN_OS ${default_os} CACHE STRING "The backend of native/core/os: `linux` or `posix`")
if(NOT IS_DIRECTORY "${PROJECT_SOURCE_DIR}/native/core/os/${TENSORSPAN_OS}")
  message(FATAL_ERROR "TENSORSPAN_OS must name a folder of native/core/os, and `${TENSORSPAN_OS}` is none.")
endif()

# Leaves one backend's files in the list `sources`. A backend is its own folder, and each file of posix/ that it does
# not replace with one of the same name.
function(tensorspan_choose_backend sources)
  set(os "${PROJECT_SOURCE_DIR}/native/core/os")
  set(chosen ${${sources}})
  list(FILTER chosen EXCLUDE REGEX "/native/core/os/[^/]+/")
  file(GLOB own CONFIGURE_DEPENDS "${os}/${TENSORSPAN_OS}/*.cpp")
  file(GLOB portable CONFIGURE_DEPENDS "${os}/posix/*.cpp")
  foreach(source IN LISTS portable)
    get_filename_component(name "${source}" NAME)
    if(NOT EXISTS "${os}/${TENSORSPAN_OS}/${name}")
      list(APPEND chosen "${source}")
    endif()
  endforeach()
  set(${sources} ${chosen} ${own} PARENT_SCOPE)
endfunction()
