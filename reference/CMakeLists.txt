add_library(ringbench_reference STATIC attention.cpp layer.cpp mask.cpp vectors.cpp)
target_link_libraries(ringbench_reference PUBLIC ringbench_options)
target_compile_options(ringbench_reference PUBLIC -fopenmp-simd)
