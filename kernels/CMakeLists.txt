add_subdirectory(cpu)
if(RINGBENCH_HAS_CUDA)
  add_subdirectory(cuda)
endif()
