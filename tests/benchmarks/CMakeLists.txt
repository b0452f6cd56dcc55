add_executable(ringbench-bench cpu_kernels.cpp)
target_link_libraries(ringbench-bench PRIVATE ringbench_cpu_kernels benchmark::benchmark_main)
