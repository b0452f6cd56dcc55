add_executable(cpu_kernels_test accuracy_test.cpp contract_test.cpp emulated_pairs.cpp sets.cpp)
set_source_files_properties(emulated_pairs.cpp PROPERTIES
  COMPILE_OPTIONS "-fno-strict-aliasing;-fopenmp-simd")
target_link_libraries(cpu_kernels_test PRIVATE
  ringbench_cpu_kernels ringbench_test_support ringbench::highway GTest::gtest_main)
add_test(NAME cpu_kernels COMMAND cpu_kernels_test)
# The tests use more threads than a small machine has cores.
set_tests_properties(cpu_kernels PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)
