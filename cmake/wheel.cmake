# What a wheel holds beside tool/python/ringbench (pyproject.toml): the executable, and next to it
# the MPI module.

# Installing drops the build's search path. An OpenMP that is not linked statically may lie outside
# the system's folders, and must still be found.
set_target_properties(ringbench PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

install(TARGETS ringbench DESTINATION ringbench)
if(TARGET ringbench-mpi)
  install(TARGETS ringbench-mpi DESTINATION ringbench)
endif()
