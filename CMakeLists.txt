cmake_minimum_required(VERSION 3.22)
file(STRINGS tool/problem/version.hpp version REGEX kVersion)
string(REGEX MATCH "[0-9.]+" version "${version}")
project(ringbench VERSION ${version} LANGUAGES CXX)

option(RINGBENCH_CUDA "Build the CUDA path if a CUDA 12 or 13 toolkit is found" ON)
option(RINGBENCH_TESTS "Build the tests, the GPU simulator and the microbenchmarks" ON)
option(RINGBENCH_WERROR "Treat compiler warnings as errors" OFF)
option(RINGBENCH_SANITIZE "Build with AddressSanitizer and UBSan (make sanitize)" OFF)

include(cmake/compilers.cmake)
include(cmake/dependencies.cmake)
include(cmake/unity.cmake)

add_subdirectory(kernels)
add_subdirectory(reference)
add_subdirectory(tool)

add_custom_target(binaries)
add_dependencies(binaries ringbench)

if(RINGBENCH_SANITIZE)
  include(cmake/sanitize.cmake)
elseif(SKBUILD_PROJECT_NAME STREQUAL PROJECT_NAME)
  include(cmake/wheel.cmake)
else()
  include(cmake/install.cmake)
endif()

if(RINGBENCH_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
