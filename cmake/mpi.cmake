# Builds libringbench-mpi.so beside the executables, if an MPI is found. Nothing links it: ringbench
# loads it under mpirun, and so starts on a machine that has no MPI.
option(RINGBENCH_MPI "Build the MPI module if an MPI is found" ON)

if(RINGBENCH_MPI)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI QUIET COMPONENTS CXX)
endif()
if(RINGBENCH_MPI AND MPI_CXX_FOUND)
  add_library(ringbench-mpi MODULE ${PROJECT_SOURCE_DIR}/tool/transport/mpi/module.cpp)
  target_link_libraries(ringbench-mpi PRIVATE ringbench_options MPI::MPI_CXX)
  set_target_properties(ringbench-mpi PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} INSTALL_RPATH_USE_LINK_PATH ON)
  add_dependencies(ringbench ringbench-mpi)
  message(STATUS "ringbench: MPI module ON")
else()
  message(STATUS "ringbench: MPI module OFF")
endif()
