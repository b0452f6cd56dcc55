add_executable(ringbench-bench cpu_kernels.cpp transport.cpp)
target_link_libraries(ringbench-bench PRIVATE ringbench::ringbench benchmark::benchmark_main)

if(TARGET ringbench-mpi)
  add_executable(ringbench-mpi-overlap mpi_overlap.cpp)
  target_link_libraries(ringbench-mpi-overlap PRIVATE ringbench::ringbench)
  add_dependencies(ringbench-mpi-overlap ringbench-mpi)
endif()
