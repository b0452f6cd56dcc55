# Defines what tool/cli/build.hpp declares. A new commit recompiles only commit.cpp.
set(commit_source ${CMAKE_CURRENT_BINARY_DIR}/commit.cpp)
add_custom_target(ringbench_commit BYPRODUCTS ${commit_source} VERBATIM COMMENT "Reading the commit"
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DOUTPUT=${commit_source}
    -P ${CMAKE_CURRENT_LIST_DIR}/commit.cmake)
add_dependencies(ringbench_main ringbench_commit)

set(kind ${CMAKE_BUILD_TYPE})
if(RINGBENCH_SANITIZE)
  set(kind "AddressSanitizer and UBSan")
endif()
set(cuda "off, as ${RINGBENCH_WHY_NO_CUDA}")
if(RINGBENCH_HAS_CUDA)
  set(cuda ${CUDAToolkit_VERSION})
endif()
set(mpi off)
if(TARGET ringbench-mpi)
  set(mpi "a module, loaded under a launcher")
endif()
file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/build_options.cpp @ONLY CONTENT [[
#include "tool/cli/build.hpp"

const char* const ringbench::kBuildOptions =
    "Build: @kind@, for @CMAKE_SYSTEM_PROCESSOR@, by @CMAKE_CXX_COMPILER_ID@ @CMAKE_CXX_COMPILER_VERSION@\n"
    "CUDA:  @cuda@\n"
    "MPI:   @mpi@\n";
]])
target_sources(ringbench_main PRIVATE ${commit_source} ${CMAKE_CURRENT_BINARY_DIR}/build_options.cpp)
