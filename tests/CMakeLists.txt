# The Python tests need the packages in requirements.txt, which scripts/setup.sh installs in
# deps/pytest. Without that environment they run under the python3 on the PATH.
find_program(Python3_EXECUTABLE python3 HINTS ${PROJECT_BINARY_DIR}/deps/pytest/bin NO_CACHE)
find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)

# add_pytest(NAME MODULE [VARIABLE=VALUE...]) runs one module of Python tests as one test of ctest.
set(test_python ${Python3_EXECUTABLE})
function(add_pytest name module)
  add_test(NAME ${name} COMMAND ${test_python} -B -m pytest -q ${module}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set(environment RINGBENCH_BUILD=${PROJECT_BINARY_DIR} ${ARGN})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}")
endfunction()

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
add_subdirectory(impl)

add_pytest(package package/test_package.py CMAKE=${CMAKE_COMMAND} CXX=${CMAKE_CXX_COMPILER})
add_pytest(wheel package/test_wheel.py)
add_pytest(python_check package/test_python_check.py)
add_pytest(includes unit/test_includes.py)
add_pytest(turns benchmarks/test_turns.py)
