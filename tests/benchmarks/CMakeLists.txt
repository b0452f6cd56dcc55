add_executable(ringbench-bench cpu_kernels.cpp main.cpp transport.cpp)
target_link_libraries(ringbench-bench PRIVATE ringbench::ringbench benchmark::benchmark)

add_test(NAME benchmark_turns COMMAND Python3::Interpreter -B -m unittest test_turns
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})

if(TARGET ringbench-mpi)
  add_executable(ringbench-mpi-overlap mpi_overlap.cpp)
  target_link_libraries(ringbench-mpi-overlap PRIVATE ringbench::ringbench)
  add_dependencies(ringbench-mpi-overlap ringbench-mpi)
endif()
