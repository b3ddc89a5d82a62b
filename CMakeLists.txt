# For FetchContent, CPM and add_subdirectory. Meson does the building.
cmake_minimum_required(VERSION 3.20)
file(STRINGS meson.build version REGEX "^  version: ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(kiln VERSION ${version} LANGUAGES C)

set(KILN_MESON_OPTIONS "" CACHE STRING "Options for kiln's Meson build, such as -Dredis=disabled")
find_program(KILN_MESON meson DOC "kiln is built with Meson" REQUIRED)

set(prefix "${PROJECT_BINARY_DIR}/prefix")
set(worker "${prefix}/libexec/kiln/kiln-worker")
include(ExternalProject)
ExternalProject_Add(kiln_meson
  SOURCE_DIR "${PROJECT_SOURCE_DIR}"
  BINARY_DIR "${PROJECT_BINARY_DIR}/meson"
  CONFIGURE_COMMAND "${CMAKE_COMMAND}" -E rm -rf <BINARY_DIR>/meson-private
  COMMAND "${CMAKE_COMMAND}" -E env "CC=${CMAKE_C_COMPILER}" "${KILN_MESON}" setup <BINARY_DIR> <SOURCE_DIR>
    "--prefix=${prefix}" --libdir=lib --buildtype=release -Dtests=disabled -Dpython=disabled ${KILN_MESON_OPTIONS}
  BUILD_COMMAND "${CMAKE_COMMAND}" -E env --unset=DESTDIR "${KILN_MESON}" install -C <BINARY_DIR> --only-changed --quiet
  BUILD_ALWAYS TRUE
  BUILD_BYPRODUCTS "${prefix}/lib/libkiln.so.${version}" "${prefix}/lib/libkiln.a" "${worker}" "${prefix}/bin/kiln"
  INSTALL_COMMAND "")

include(packaging/kilnTargets.cmake)
_kiln_import_targets(${version} "${PROJECT_SOURCE_DIR}/include" "${prefix}/lib" "${worker}" "${prefix}/bin/kiln" GLOBAL)
foreach(name kiln kiln_static worker command)
  add_dependencies(kiln::${name} kiln_meson)
endforeach()

# With the parent's own install. The library finds its worker from where it lies.
include(GNUInstallDirs)
install(DIRECTORY "${prefix}/lib/" DESTINATION "${CMAKE_INSTALL_LIBDIR}" USE_SOURCE_PERMISSIONS FILES_MATCHING
  PATTERN "libkiln.so.*" PATTERN cmake EXCLUDE PATTERN pkgconfig EXCLUDE)
install(PROGRAMS "${worker}" DESTINATION libexec/kiln)
