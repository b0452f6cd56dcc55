include(${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
ringbench_embed_configs(${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)

# Everything but main(). It links no CUDA runtime: each executable brings its own.
file(GLOB sources CONFIGURE_DEPENDS */*.cpp plan/algorithms/*.cpp)
list(FILTER sources EXCLUDE REGEX "/cli/main\\.cpp$")
add_library(ringbench_tool STATIC ${sources} ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)
target_link_libraries(ringbench_tool
  PUBLIC ringbench_cpu_kernels ringbench_reference ringbench::fmt Threads::Threads
  PRIVATE ringbench::cxxopts ringbench::json ringbench::zlib ${CMAKE_DL_LIBS})

if(RINGBENCH_HAS_CUDA)
  file(GLOB cuda_sources CONFIGURE_DEPENDS device/cuda/*.cpp)
  list(FILTER cuda_sources EXCLUDE REGEX "/absent\\.cpp$")
  target_sources(ringbench_tool PRIVATE ${cuda_sources})
  target_link_libraries(ringbench_tool PRIVATE ringbench_cuda_kernels)
else()
  target_sources(ringbench_tool PRIVATE device/cuda/absent.cpp)
endif()

# Nothing in these is on a timed path, and they compile much faster this way.
file(GLOB cold CONFIGURE_DEPENDS advise/*.cpp cli/*.cpp formats/*.cpp report/*.cpp
  run/agent.cpp run/cluster.cpp run/hub.cpp run/identity.cpp run/launcher.cpp run/roster.cpp
  run/site.cpp)
set_source_files_properties(${cold} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)

add_library(ringbench_main OBJECT cli/main.cpp)
target_link_libraries(ringbench_main PUBLIC ringbench_tool)

# For other programs: the RingAttention layer and tree_attn_decode (docs/library.md).
add_library(ringbench_library INTERFACE)
add_library(ringbench::ringbench ALIAS ringbench_library)
target_link_libraries(ringbench_library INTERFACE ringbench_tool)
if(RINGBENCH_HAS_CUDA)
  # After the kernels, since static libraries are searched in order.
  target_link_libraries(ringbench_library INTERFACE ringbench_cuda_kernels CUDA::cudart_static)
endif()

add_executable(ringbench)
target_link_libraries(ringbench PRIVATE ringbench_main ringbench::ringbench)

# A cluster's own C++ runtime is often older than the compiler's.
include(CheckLinkerFlag)
check_linker_flag(CXX -static-libstdc++ RINGBENCH_HAS_STATIC_RUNTIME)
if(RINGBENCH_HAS_STATIC_RUNTIME AND NOT RINGBENCH_SANITIZE)
  target_link_options(ringbench PRIVATE -static-libstdc++ LINKER:--gc-sections)
endif()

include(${PROJECT_SOURCE_DIR}/cmake/mpi.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/describe.cmake)
