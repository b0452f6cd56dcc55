# These run the binaries as a user would.
file(GLOB modules CONFIGURE_DEPENDS test_*.py)
foreach(module IN LISTS modules)
  cmake_path(GET module STEM name)
  if(name MATCHES "^test_sim" AND NOT RINGBENCH_HAS_CUDA)
    continue()
  endif()
  string(REPLACE "test_" "cli_" test ${name})
  add_pytest(${test} ${module})
endforeach()

add_library(throttled_nvml MODULE throttled_nvml.cpp)
set_target_properties(throttled_nvml PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_library(cluster_quirks MODULE cluster_quirks.cpp)
set_target_properties(cluster_quirks PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
