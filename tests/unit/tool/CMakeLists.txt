file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(tool_test ${sources})
target_link_libraries(tool_test PRIVATE
  ringbench_tool ringbench::ringbench ringbench::json rapidcheck GTest::gtest_main)
ringbench_compile_together(tool_test 10)
# Only the proof has much to do, and the rest compile far faster unoptimised.
target_compile_options(tool_test PRIVATE -O0)
set_source_files_properties(proof.cpp PROPERTIES COMPILE_OPTIONS -O1)
add_test(NAME tool COMMAND tool_test)

if(RINGBENCH_HAS_CUDA)
  add_subdirectory(nccl)
endif()
