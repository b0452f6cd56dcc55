# Link `gpusim` in place of the CUDA runtime to run an executable's kernels on the simulator.
# The kernels must be compiled to PTX, with --no-compress. dlopen then finds the stand-ins for NCCL
# and cuBLAS in the build's gpusim/ folder.

set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/gpusim)

set(runtime_sources
  fault.cpp
  core/barriers.cpp core/bulk_stores.cpp core/grid.cpp core/order.cpp core/products.cpp
  core/shared_memory.cpp core/warp.cpp core/warpgroup.cpp
  isa/async_copy.cpp isa/bits.cpp isa/bulk_copy.cpp isa/compare.cpp isa/control.cpp isa/convert.cpp
  isa/float.cpp isa/integer.cpp isa/matrix.cpp isa/memory.cpp isa/table.cpp isa/tma.cpp
  isa/waits.cpp isa/wgmma.cpp
  memory/allocations.cpp memory/view.cpp
  ptx/decoder.cpp ptx/module.cpp ptx/registers.cpp ptx/syntax.cpp
  runtime/device_api.cpp runtime/error_api.cpp runtime/history.cpp runtime/kernels.cpp
  runtime/launch_api.cpp runtime/machine.cpp runtime/memory_api.cpp runtime/scheduler.cpp
  runtime/driver_api.cpp runtime/stream_api.cpp)
add_library(gpusim_runtime SHARED ${runtime_sources})
target_include_directories(gpusim_runtime SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(gpusim_runtime PUBLIC ringbench_options Threads::Threads)
# The first two let loops over lanes vectorise; none of them changes a result.
target_compile_options(gpusim_runtime PRIVATE
  -fno-math-errno -fno-trapping-math -fno-semantic-interposition -fvisibility-inlines-hidden)
target_link_options(gpusim_runtime PRIVATE LINKER:-Bsymbolic-functions)
ringbench_compile_together(gpusim_runtime 0)
target_include_directories(gpusim_runtime_files SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})

# Loaded at run time by the real libraries' names, from the folder that holds the runtime.
function(add_stand_in name version)
  add_library(gpusim_${name} SHARED ${ARGN})
  target_link_libraries(gpusim_${name} PRIVATE gpusim_runtime)
  set_target_properties(gpusim_${name} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version})
  add_dependencies(gpusim gpusim_${name})
endfunction()

add_library(gpusim INTERFACE)
target_link_libraries(gpusim INTERFACE gpusim_runtime)
# An RPATH, unlike a RUNPATH, is searched before LD_LIBRARY_PATH, so dlopen finds the stand-ins.
target_link_options(gpusim INTERFACE LINKER:--disable-new-dtags)
add_stand_in(nccl 2 nccl/api.cpp nccl/communicator.cpp nccl/group.cpp nccl/mesh.cpp)
add_stand_in(cublas ${CUDAToolkit_VERSION_MAJOR} cublas/api.cpp)

add_subdirectory(tests)
