include(${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
ringbench_embed_configs(${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)
ringbench_embed_python(${CMAKE_CURRENT_BINARY_DIR}/embedded_python.cpp)

# ringbench_core is what the library's calls need, and ringbench_tool is everything else but main().
# Neither links a CUDA runtime, because the tests replace that with the simulator.
set(core_folders base problem plan device transport run)
add_library(ringbench_core STATIC)
add_library(ringbench_tool STATIC
  ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp ${CMAKE_CURRENT_BINARY_DIR}/embedded_python.cpp)
target_link_libraries(ringbench_core
  PUBLIC ringbench_cpu_kernels ringbench::fmt Threads::Threads PRIVATE ${CMAKE_DL_LIBS})
target_link_libraries(ringbench_tool
  PUBLIC ringbench_core ringbench_reference PRIVATE ringbench::zlib)

set(libraries ringbench_cpu_kernels ringbench_reference ringbench::cxxopts ringbench::fmt
  ringbench::json ringbench::rapidjson ringbench::zlib Threads::Threads)
set(built_elsewhere "cli/main\\.cpp|transport/mpi/")
if(RINGBENCH_HAS_CUDA)
  list(APPEND libraries ringbench_cuda_kernels)
  target_link_libraries(ringbench_core PRIVATE ringbench_cuda_kernels)
  set(unused "device/cuda/absent\\.cpp")
  # This is never built. It tells the linter how the file is compiled without CUDA.
  add_library(ringbench_cuda_absent OBJECT EXCLUDE_FROM_ALL device/cuda/absent.cpp)
  target_link_libraries(ringbench_cuda_absent PRIVATE ringbench_core)
else()
  set(unused "device/cuda/")
  target_sources(ringbench_core PRIVATE device/cuda/absent.cpp)
endif()
set_property(SOURCE device/cuda/absent.cpp PROPERTY COMPILE_DEFINITIONS
  "RINGBENCH_WHY_NO_CUDA=\"${RINGBENCH_WHY_NO_CUDA}\""
  "RINGBENCH_HOW_TO_GET_CUDA=\"${RINGBENCH_HOW_TO_GET_CUDA}\"")

set(large_folders verify check)
file(STRINGS folders.txt folders REGEX "^[a-z]")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS folders.txt)
foreach(folder IN LISTS folders)
  set(target ringbench_${folder})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${folder}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "^(${built_elsewhere}|${unused})")
  add_library(${target} OBJECT ${sources})
  target_link_libraries(${target} PRIVATE ${libraries})
  # A folder is one unit, or two if a rebuild after one change would otherwise take 30 s.
  set(batch 0)
  if(folder IN_LIST large_folders)
    list(LENGTH sources count)
    math(EXPR batch "(${count} + 1) / 2")
  endif()
  ringbench_compile_together(${target} ${batch})
  if(folder IN_LIST core_folders)
    target_sources(ringbench_core PRIVATE $<TARGET_OBJECTS:${target}>)
  else()
    target_sources(ringbench_tool PRIVATE $<TARGET_OBJECTS:${target}>)
  endif()
endforeach()

# It compiles fmt's implementation, so it must be the first in its unit to include fmt.
set_source_files_properties(base/text.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# Nothing in these is on a timed path, and they compile much faster with less optimisation.
foreach(folder base cases check formats impl launch problem)
  target_compile_options(ringbench_${folder} PRIVATE $<$<CONFIG:Release>:-O1>)
endforeach()
foreach(folder cli compare doctor report)
  target_compile_options(ringbench_${folder} PRIVATE $<$<CONFIG:Release>:-Og>)
endforeach()

add_library(ringbench_main OBJECT cli/main.cpp)
target_link_libraries(ringbench_main PUBLIC ringbench_tool)

# For other programs: the RingAttention layer and tree_attn_decode (docs/library.md).
add_library(ringbench_library INTERFACE)
add_library(ringbench::ringbench ALIAS ringbench_library)
target_include_directories(ringbench_library INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_features(ringbench_library INTERFACE cxx_std_20)
target_link_libraries(ringbench_library INTERFACE $<LINK_ONLY:ringbench_core> Threads::Threads)
if(RINGBENCH_HAS_CUDA)
  # The runtime comes after the kernels, since static libraries are searched in order.
  target_link_libraries(ringbench_library
    INTERFACE $<LINK_ONLY:ringbench_cuda_kernels> CUDA::cudart_static)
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
