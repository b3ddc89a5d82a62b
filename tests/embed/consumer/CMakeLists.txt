cmake_minimum_required(VERSION 3.16)
project(consumer C CXX)
set(CMAKE_CXX_STANDARD 17)

find_package(kiln 999 QUIET)
if(kiln_FOUND)
  message(FATAL_ERROR "kiln ${kiln_VERSION} passed for a later version")
endif()
find_package(kiln 0.1 REQUIRED)

add_executable(shared main.cpp)
target_link_libraries(shared PRIVATE kiln::kiln)

add_executable(static main.c)
target_link_libraries(static PRIVATE kiln::kiln_static)
set_target_properties(static PROPERTIES RUNTIME_OUTPUT_DIRECTORY alone)
add_custom_command(TARGET static POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:kiln::worker> $<TARGET_FILE_DIR:static>)
