# A rehearsal's worker, on the simulator.
add_executable(turns_test turns_test.cpp)
target_link_libraries(turns_test PRIVATE ringbench_tool gpusim GTest::gtest_main)
target_compile_options(turns_test PRIVATE -O0)
add_test(NAME rehearsal_turns COMMAND turns_test)
