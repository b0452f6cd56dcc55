# These run the binaries as a user would. They need nothing but Python's standard library.
find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)

file(GLOB modules CONFIGURE_DEPENDS test_*.py)
foreach(module IN LISTS modules)
  cmake_path(GET module STEM name)
  if(name MATCHES "^test_sim" AND NOT RINGBENCH_HAS_CUDA)
    continue()
  endif()
  string(REPLACE "test_" "cli_" test ${name})
  add_test(NAME ${test} COMMAND Python3::Interpreter -B -m unittest ${name}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${test} PROPERTIES ENVIRONMENT RINGBENCH_BUILD=${PROJECT_BINARY_DIR})
endforeach()

add_library(throttled_nvml MODULE throttled_nvml.cpp)
set_target_properties(throttled_nvml PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_library(cluster_quirks MODULE cluster_quirks.cpp)
set_target_properties(cluster_quirks PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
