# One graph for each request in kernels/:  cmake -S . -B build -G Ninja && cmake --build build
cmake_minimum_required(VERSION 3.20)
project(kernels NONE)

set(GKERNEL_FLAGS "" CACHE STRING "More arguments for gkernel expand, such as --plugin;plugin.py")

find_program(GKERNEL gkernel REQUIRED)

file(GLOB requests CONFIGURE_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/kernels/*.json")
foreach(request IN LISTS requests)
  get_filename_component(name "${request}" NAME)
  set(graph "${CMAKE_CURRENT_BINARY_DIR}/${name}")
  # The depfile names the plugins, the target file and gkernel's own files.
  add_custom_command(
    OUTPUT "${graph}"
    COMMAND "${GKERNEL}" expand ${GKERNEL_FLAGS} "${request}" -o "${graph}" --depfile "${graph}.d"
    DEPENDS "${request}"
    DEPFILE "${graph}.d"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    VERBATIM)
  list(APPEND graphs "${graph}")
endforeach()

add_custom_target(graphs ALL DEPENDS ${graphs})
