cmake_minimum_required(VERSION 3.22)
project(ringbench VERSION 0.1.0 LANGUAGES CXX)

option(RINGBENCH_CUDA "Build the CUDA path if a CUDA 12 or 13 toolkit is found" ON)
option(RINGBENCH_TESTS "Build the tests, the GPU simulator and the microbenchmarks" ON)
option(RINGBENCH_WERROR "Treat compiler warnings as errors" OFF)

include(cmake/compilers.cmake)
include(cmake/dependencies.cmake)

add_subdirectory(kernels)

if(RINGBENCH_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
