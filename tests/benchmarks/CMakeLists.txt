add_executable(ringbench-bench cpu_kernels.cpp main.cpp transport.cpp)
target_link_libraries(ringbench-bench PRIVATE ringbench_tool ringbench::ringbench benchmark::benchmark)

if(TARGET ringbench-mpi)
  add_executable(ringbench-mpi-overlap mpi_overlap.cpp)
  target_link_libraries(ringbench-mpi-overlap PRIVATE ringbench_tool ringbench::ringbench)
  add_dependencies(ringbench-mpi-overlap ringbench-mpi)
endif()
