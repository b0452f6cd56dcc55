add_executable(tool_test
  library_test.cpp plan_property_test.cpp plan_test.cpp proof.cpp reference_test.cpp
  sampler_test.cpp transport_test.cpp verdict_test.cpp)
target_link_libraries(tool_test PRIVATE ringbench::ringbench rapidcheck GTest::gtest_main)
# Only the proof has much to do, and the rest compile far faster unoptimised.
target_compile_options(tool_test PRIVATE -O0)
set_source_files_properties(proof.cpp PROPERTIES COMPILE_OPTIONS -O1)
if(RINGBENCH_HAS_CUDA)
  target_sources(tool_test PRIVATE nccl_header_test.cpp)
  target_include_directories(tool_test SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
endif()
add_test(NAME tool COMMAND tool_test)
