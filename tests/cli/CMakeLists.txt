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

# The tests load these into a run, to imitate a machine that they do not have.
foreach(library throttled_nvml cluster_quirks slow_disk fast_clock)
  add_library(${library} MODULE ${library}.cpp)
  set_target_properties(${library} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endforeach()
