# Most of a small file's compile time goes to headers and templates, so a target's files are compiled
# `batch` at a time (0 for all). Their file-local names must then differ. A file that has compile
# options of its own is left out of the batches. The linter reads the same batches.
function(ringbench_compile_together target batch)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE ${batch})
  # This target is never built: it gives editors a compile command for each file.
  get_target_property(sources ${target} SOURCES)
  add_library(${target}_files OBJECT EXCLUDE_FROM_ALL ${sources})
  get_target_property(libraries ${target} LINK_LIBRARIES)
  target_link_libraries(${target}_files PRIVATE ${libraries})
endfunction()
