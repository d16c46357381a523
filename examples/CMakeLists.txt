# One graph for each request in kernels/:  cmake -S . -B build && cmake --build build
cmake_minimum_required(VERSION 3.12)
project(kernels NONE)

find_program(GKERNEL gkernel)
if(NOT GKERNEL)
  message(FATAL_ERROR "gkernel is not on PATH")
endif()

file(GLOB requests CONFIGURE_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/kernels/*.json")
foreach(request IN LISTS requests)
  get_filename_component(name "${request}" NAME)
  set(graph "${CMAKE_CURRENT_BINARY_DIR}/${name}")
  add_custom_command(
    OUTPUT "${graph}"
    COMMAND "${GKERNEL}" expand "${request}" -o "${graph}"
    DEPENDS "${request}"
    VERBATIM)
  list(APPEND graphs "${graph}")
endforeach()

add_custom_target(graphs ALL DEPENDS ${graphs})
