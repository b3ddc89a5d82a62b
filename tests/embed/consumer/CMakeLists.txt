cmake_minimum_required(VERSION 3.20)
project(consumer C CXX)
set(CMAKE_CXX_STANDARD 17)

if(KILN_URL)
  include(FetchContent)
  FetchContent_Declare(kiln GIT_REPOSITORY "${KILN_URL}" GIT_TAG "${KILN_COMMIT}")
  FetchContent_MakeAvailable(kiln)
else()
  find_package(kiln 999 QUIET)
  if(kiln_FOUND)
    message(FATAL_ERROR "kiln ${kiln_VERSION} passed for a later version")
  endif()
  find_package(kiln 0.1 REQUIRED)
endif()

add_executable(shared main.cpp)
target_link_libraries(shared PRIVATE kiln::kiln)
kiln_embed(shared kernel_headers kernels)
set_target_properties(shared PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
install(TARGETS shared)

add_executable(static main.c)
target_link_libraries(static PRIVATE kiln::kiln_static)
set_target_properties(static PROPERTIES RUNTIME_OUTPUT_DIRECTORY alone)
add_custom_command(TARGET static POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:kiln::worker> $<TARGET_FILE_DIR:static>)

set(fill "${PROJECT_SOURCE_DIR}/kernels/ops/fill.cuh")
add_custom_command(OUTPUT fill.bundle DEPENDS "${fill}" VERBATIM
  COMMAND kiln::command bundle "${fill}" --kernel "fill<float>" --arch sm_80 -o fill.bundle)
add_executable(sealed sealed.c)
target_link_libraries(sealed PRIVATE kiln::kiln)
kiln_embed(sealed fill_bundle "${PROJECT_BINARY_DIR}/fill.bundle")
