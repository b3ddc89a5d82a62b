# What both ways into CMake give: kiln::kiln, the shared library; kiln::kiln_static; kiln::worker, to ship with the
# latter; kiln::command; and kiln_embed.

function(_kiln_import_targets version includedir libdir worker command)
  add_library(kiln::kiln SHARED IMPORTED ${ARGN})
  set_target_properties(kiln::kiln PROPERTIES
    IMPORTED_LOCATION "${libdir}/libkiln.so.${version}"
    IMPORTED_SONAME "libkiln.so.0"
    INTERFACE_INCLUDE_DIRECTORIES "${includedir}")

  add_library(kiln::kiln_static STATIC IMPORTED ${ARGN})
  set_target_properties(kiln::kiln_static PROPERTIES
    IMPORTED_LOCATION "${libdir}/libkiln.a"
    INTERFACE_INCLUDE_DIRECTORIES "${includedir}"
    INTERFACE_LINK_LIBRARIES "pthread;dl")

  add_executable(kiln::worker IMPORTED ${ARGN})
  set_target_properties(kiln::worker PROPERTIES IMPORTED_LOCATION "${worker}")
  add_executable(kiln::command IMPORTED ${ARGN})
  set_target_properties(kiln::command PROPERTIES IMPORTED_LOCATION "${command}")
endfunction()

# A function keeps the policies of the place that defines it.
cmake_policy(PUSH)
if(POLICY CMP0116)
  cmake_policy(SET CMP0116 NEW)
endif()

# Lets the target include <NAME.h>, which has a directory's files as `kiln_header NAME[]`, or a bundle as `kiln_bundle NAME`.
function(kiln_embed target name input)
  if(CMAKE_VERSION VERSION_LESS 3.20)
    message(FATAL_ERROR "kiln_embed needs CMake 3.20 or later")
  endif()
  get_filename_component(input "${input}" ABSOLUTE)
  set(directory "${CMAKE_CURRENT_BINARY_DIR}/${target}_embedded")
  file(MAKE_DIRECTORY "${directory}")
  add_custom_command(OUTPUT "${directory}/${name}.h"
    COMMAND kiln::command embed "${input}" --name "${name}" -o "${directory}/${name}.h" --depfile "${directory}/${name}.d"
    DEPENDS "${input}" kiln::command DEPFILE "${directory}/${name}.d" VERBATIM)
  add_custom_target(${target}_embeds_${name} DEPENDS "${directory}/${name}.h")
  add_dependencies(${target} ${target}_embeds_${name})
  target_include_directories(${target} PRIVATE "${directory}")
endfunction()
cmake_policy(POP)
