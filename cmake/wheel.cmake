# What a wheel holds beside tool/python/ringbench (pyproject.toml): the executable, and next to it
# the MPI module.

# A library outside the system's folders, such as the OpenMP of clang or conda, must still be found
# when the user's shell no longer has that compiler's environment.
set_target_properties(ringbench PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

install(TARGETS ringbench DESTINATION ringbench)
if(TARGET ringbench-mpi)
  install(TARGETS ringbench-mpi DESTINATION ringbench)
endif()
