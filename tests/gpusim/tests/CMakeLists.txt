# The tests' host code has little to do, and nvcc optimises kernels regardless.
set(CMAKE_CXX_FLAGS_RELEASE -DNDEBUG)
set(CMAKE_CUDA_FLAGS_RELEASE -DNDEBUG)

# These kernels only ever run on the simulator, so they are compiled no further than PTX.
function(add_gpusim_test name target)
  add_executable(gpusim_${name}_test ${ARGN})
  target_link_libraries(gpusim_${name}_test PRIVATE gpusim GTest::gtest_main)
  target_compile_options(gpusim_${name}_test PRIVATE
    $<$<COMPILE_LANGUAGE:CUDA>:-gencode=arch=compute_${target},code=compute_${target}>)
  add_test(NAME gpusim_${name} COMMAND gpusim_${name}_test)
  if(target STREQUAL 90a)
    set_tests_properties(gpusim_${name} PROPERTIES ENVIRONMENT RINGBENCH_SIM_ARCH=90)
    target_compile_options(gpusim_${name}_test PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wno-psabi>)
  endif()
endfunction()

add_gpusim_test(kernels 80 checkers_test.cu instructions_test.cu streams_test.cpp)
target_link_libraries(gpusim_kernels_test PRIVATE ${CMAKE_DL_LIBS})
set_tests_properties(gpusim_kernels PROPERTIES ENVIRONMENT_MODIFICATION
  LD_LIBRARY_PATH=path_list_prepend:${CUDAToolkit_LIBRARY_DIR})

add_gpusim_test(hopper 90a hopper_checkers_test.cu hopper_rules_test.cu store_checkers_test.cu)
add_test(NAME gpusim_hopper_seed_11 COMMAND gpusim_hopper_test)
set_tests_properties(gpusim_hopper_seed_11 PROPERTIES
  ENVIRONMENT "RINGBENCH_SIM_ARCH=90;RINGBENCH_SIM_SEED=11")
add_test(NAME gpusim_hopper_additions COMMAND gpusim_hopper_test --gtest_filter=*Broken:Hopper*)
set_tests_properties(gpusim_hopper_additions PROPERTIES
  ENVIRONMENT "RINGBENCH_SIM_ARCH=90;RINGBENCH_SIM_WGMMA=additions")

add_gpusim_test(processes 80 cublas_test.cpp machine_test.cpp nccl_test.cpp)
target_link_libraries(gpusim_processes_test PRIVATE gpusim_cublas gpusim_nccl)

option(RINGBENCH_REQUIRE_CUTLASS "Fail the simulator's calibration if CUTLASS is missing" OFF)
find_path(CUTLASS_INCLUDE_DIR cute/tensor.hpp HINTS ${PROJECT_BINARY_DIR}/deps/cutlass/include)
if(CUTLASS_INCLUDE_DIR)
  add_gpusim_test(calibration 90a calibration_test.cpp calibration_gemms.cu calibration_hopper.cu
    calibration_stores.cu)
  target_include_directories(gpusim_calibration_test SYSTEM PRIVATE ${CUTLASS_INCLUDE_DIR})
else()
  set(reason "no CUTLASS: run scripts/get-cutlass.sh ${PROJECT_BINARY_DIR}/deps/cutlass")
  message(STATUS "ringbench: the simulator will not be calibrated; ${reason}")
  add_test(NAME gpusim_calibration COMMAND sh -c "echo '${reason}' && exit 77")
  if(NOT RINGBENCH_REQUIRE_CUTLASS)
    set_tests_properties(gpusim_calibration PROPERTIES SKIP_RETURN_CODE 77)
  endif()
endif()
