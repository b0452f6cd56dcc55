add_library(ringbench_cuda_kernels STATIC
  hopper/backward.cu
  hopper/enqueue.cpp
  hopper/forward.cu
  hopper/tasks.cpp
  variants/backward_general.cu
  variants/backward_plain.cu
  variants/decode.cu
  variants/decode_compact.cu
  variants/forward_fp8.cu
  variants/forward_general.cu
  variants/forward_plain.cu
  variants/forward_small.cu
  variants/large.cu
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
  "$<$<AND:$<COMPILE_LANGUAGE:CUDA>,$<BOOL:${RINGBENCH_WERROR}>>:-Werror=all-warnings>")

# wgmma exists on sm_90a alone. No driver compiles that PTX for another chip; it is there for tools.
get_target_property(portable ringbench_cuda_kernels SOURCES)
list(FILTER portable INCLUDE REGEX "\\.cu$")
set_source_files_properties(${portable} PROPERTIES COMPILE_OPTIONS ${RINGBENCH_CUDA_CODE})
set_source_files_properties(hopper/backward.cu hopper/forward.cu PROPERTIES COMPILE_OPTIONS
  -gencode=arch=compute_90a,code=[compute_90a,sm_90a])
