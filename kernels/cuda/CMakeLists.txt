add_library(ringbench_cuda_kernels STATIC
  variants/backward_general.cu
  variants/backward_plain.cu
  variants/decode.cu
  variants/forward_general.cu
  variants/forward_plain.cu
  variants/forward_small.cu
  attend.cpp
  kernels.cpp
  layer.cu
  magnitudes.cu
  merge.cu
  naive.cu
  queue.cpp
  rowwise.cu)
target_link_libraries(ringbench_cuda_kernels PUBLIC ringbench_options)
target_include_directories(ringbench_cuda_kernels SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_compile_options(ringbench_cuda_kernels PRIVATE
  "$<$<COMPILE_LANGUAGE:CUDA>:${RINGBENCH_CUDA_CODE}>"
  "$<$<AND:$<COMPILE_LANGUAGE:CUDA>,$<BOOL:${RINGBENCH_WERROR}>>:-Werror=all-warnings>")
