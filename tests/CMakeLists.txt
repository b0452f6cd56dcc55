find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)

add_subdirectory(support)
add_subdirectory(unit/cpu_kernels)
add_subdirectory(benchmarks)
if(RINGBENCH_HAS_CUDA)
  add_subdirectory(gpusim)
  add_subdirectory(unit/cuda_kernels)
endif()

add_subdirectory(unit/tool)

if(RINGBENCH_HAS_CUDA)
  # The product's own objects, with the simulator in place of the CUDA runtime.
  add_executable(ringbench-sim)
  target_link_libraries(ringbench-sim PRIVATE ringbench_main gpusim)
  add_dependencies(binaries ringbench-sim)
endif()
add_subdirectory(cli)

add_test(NAME package COMMAND Python3::Interpreter -B -m unittest test_package
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/package)
set_tests_properties(package PROPERTIES ENVIRONMENT
  "RINGBENCH_BUILD=${PROJECT_BINARY_DIR};PYTHONPATH=../cli;CMAKE=${CMAKE_COMMAND};CXX=${CMAKE_CXX_COMPILER}")
