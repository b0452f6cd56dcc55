add_library(cuda_kernel_checks OBJECT contract_test.cpp gpu.cpp host_test.cpp wgmma_test.cpp)
target_link_libraries(cuda_kernel_checks PUBLIC
  ringbench_cuda_kernels ringbench_test_support GTest::gtest_main)
ringbench_compile_together(cuda_kernel_checks 0)

# The same checks for someone who has a GPU.
add_executable(ringbench-kernel-check)
target_link_libraries(ringbench-kernel-check PRIVATE cuda_kernel_checks CUDA::cudart_static)

add_executable(cuda_kernels_test counters_test.cpp)
target_link_libraries(cuda_kernels_test PRIVATE cuda_kernel_checks gpusim)

# Each chip gets its own schedule and its own random cases.
foreach(arch 80 86 90)
  add_test(NAME cuda_kernels_sm_${arch}
    COMMAND cuda_kernels_test --gtest_filter=-Dim/* --gtest_random_seed=${arch})
  set_tests_properties(cuda_kernels_sm_${arch} PROPERTIES
    ENVIRONMENT "RINGBENCH_SIM_ARCH=${arch};RINGBENCH_SIM_SEED=${arch}")
endforeach()
add_test(NAME cuda_kernels_counters COMMAND cuda_kernels_test --gtest_filter=Dim/*)
set_tests_properties(cuda_kernels_counters PROPERTIES ENVIRONMENT RINGBENCH_SIM_ARCH=80)

add_test(NAME cuda_kernels_wgmma_assembly COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_wgmma.sh
  ${CUDAToolkit_BIN_DIR}/ptxas $<TARGET_OBJECTS:ringbench_cuda_kernels> COMMAND_EXPAND_LISTS)

# These kernels use every register, so whether a few bytes spill depends on the assembler.
if(CUDAToolkit_VERSION_MAJOR GREATER_EQUAL 13)
  add_test(NAME cuda_kernels_spills COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_spills.sh
    ${CUDAToolkit_BIN_DIR}/ptxas $<TARGET_OBJECTS:ringbench_cuda_kernels> COMMAND_EXPAND_LISTS)
endif()
