add_library(ringbench_cpu_kernels STATIC
  backward.cpp chunks.cpp columns.cpp decode.cpp factors.cpp forward.cpp forward_steps.cpp
  kernels.cpp limits.cpp naive.cpp project.cpp rowwise.cpp softmax.cpp spans.cpp strands.cpp
  work.cpp sets/portable.cpp)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(ringbench_cpu_kernels PRIVATE sets/avx2.cpp sets/avx512.cpp)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  target_sources(ringbench_cpu_kernels PRIVATE sets/neon.cpp)
endif()
# Rows of floats are packed into bf16 in place.
target_compile_options(ringbench_cpu_kernels PRIVATE -fno-strict-aliasing)
target_link_libraries(ringbench_cpu_kernels
  PUBLIC ringbench_options
  PRIVATE ringbench::highway OpenMP::OpenMP_CXX)
