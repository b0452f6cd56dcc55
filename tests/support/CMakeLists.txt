add_library(ringbench_test_support STATIC
  attention_case.cpp attention_checks.cpp relocate.cpp row_checks.cpp trial.cpp)
target_link_libraries(ringbench_test_support PUBLIC ringbench_options)
ringbench_compile_together(ringbench_test_support 0)
