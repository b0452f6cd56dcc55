add_executable(ringbench-bench cpu_kernels.cpp transport.cpp)
target_link_libraries(ringbench-bench PRIVATE ringbench::ringbench benchmark::benchmark_main)
