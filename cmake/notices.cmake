# The licences of the libraries that are compiled into the binaries, copied from the packages that the build used.

# Adds the licence `files` of the library `name` to the notices.
function(tensorspan_add_notice name)
  set(text "")
  foreach(file IN LISTS ARGN)
    file(READ "${file}" part)
    string(APPEND text "${part}\n")
  endforeach()
  if(text STREQUAL "")
    # scripts/pack.ts looks for these words.
    set(text "No licence text was found for ${name}. Add it before you distribute this build.\n")
    message(WARNING "${text}")
  endif()
  # Debian only points to this one, which must travel with the binary.
  set(apache /usr/share/common-licenses/Apache-2.0)
  if(text MATCHES "${apache}" AND EXISTS "${apache}")
    file(READ "${apache}" part)
    string(APPEND text "${part}\n")
  endif()
  set_property(GLOBAL APPEND_STRING PROPERTY TENSORSPAN_NOTICES "\n===== ${name} =====\n\n${text}")
endfunction()

# Adds the licence of the library that Debian calls `package`, from the installation that has its headers in `folder`.
function(tensorspan_add_system_notice package folder)
  string(REGEX REPLACE "/include(/[^/]+)?$" "" prefix "${folder}")
  string(REGEX REPLACE "^lib|(1g)?-dev$" "" name "${package}")
  set(files "${prefix}/share/doc/${package}/copyright")
  if(NOT EXISTS "${files}")
    file(GLOB files "${prefix}/share/licenses/*${name}*/*")
  endif()
  tensorspan_add_notice(${package} ${files})
endfunction()

# Puts the notices in the wheel, or at `destination`.
function(tensorspan_publish_notices destination)
  get_property(text GLOBAL PROPERTY TENSORSPAN_NOTICES)
  set(notices "${PROJECT_BINARY_DIR}/THIRD-PARTY-NOTICES.txt")
  file(WRITE "${notices}" "tensorspan's native binaries contain code from these libraries.\n${text}")
  if(SKBUILD)
    install(FILES "${notices}" DESTINATION "${SKBUILD_METADATA_DIR}/licenses")
    return()
  endif()
  get_filename_component(folder "${destination}" DIRECTORY)
  add_custom_command(
    OUTPUT "${destination}"
    COMMAND "${CMAKE_COMMAND}" -E make_directory "${folder}"
    COMMAND "${CMAKE_COMMAND}" -E copy "${notices}" "${destination}"
    DEPENDS "${notices}"
    VERBATIM)
  add_custom_target(notices ALL DEPENDS "${destination}")
  add_dependencies(product notices)
endfunction()
