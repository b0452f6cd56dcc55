include(${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
ringbench_embed_configs(${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)

set(public_libraries ringbench_cpu_kernels ringbench_reference ringbench::fmt Threads::Threads)
set(private_libraries ringbench::cxxopts ringbench::json ringbench::rapidjson ringbench::zlib
  ${CMAKE_DL_LIBS})
if(RINGBENCH_HAS_CUDA)
  list(APPEND private_libraries ringbench_cuda_kernels)
  file(GLOB cuda_sources CONFIGURE_DEPENDS device/cuda/*.cpp)
  list(FILTER cuda_sources EXCLUDE REGEX "/absent\\.cpp$")
else()
  set(cuda_sources device/cuda/absent.cpp)
endif()

# Everything but main(). It links no CUDA runtime: each executable brings its own.
add_library(ringbench_tool STATIC ${cuda_sources} ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)
target_link_libraries(ringbench_tool PUBLIC ${public_libraries} PRIVATE ${private_libraries})

file(STRINGS folders.txt folders REGEX "^[a-z]")
foreach(folder IN LISTS folders)
  set(target ringbench_${folder})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${folder}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "^(cli/main\\.cpp|device/cuda/|transport/mpi/)")
  add_library(${target} OBJECT ${sources})
  target_link_libraries(${target} PRIVATE ${public_libraries} ${private_libraries})
  # Larger batches would make a rebuild after one change slow.
  ringbench_compile_together(${target} 10)
  target_sources(ringbench_tool PRIVATE $<TARGET_OBJECTS:${target}>)
endforeach()

# It compiles fmt's implementation, so it must be the first in its unit to include fmt.
set_source_files_properties(base/text.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# Nothing in these is on a timed path, and they compile much faster this way.
foreach(folder advise cli compare doctor formats report)
  target_compile_options(ringbench_${folder} PRIVATE $<$<CONFIG:Release>:-O1>)
endforeach()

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
