# Language levels, warnings and the optional CUDA compiler. Sets RINGBENCH_HAS_CUDA.

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 11)
  message(FATAL_ERROR "g++ ${CMAKE_CXX_COMPILER_VERSION} is too old; set CXX to g++ 11 or later")
endif()

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# Every target of the project links this.
add_library(ringbench_options INTERFACE)
target_include_directories(ringbench_options INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_options(ringbench_options INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers>"
  "$<$<AND:$<COMPILE_LANGUAGE:CXX>,$<BOOL:${RINGBENCH_WERROR}>>:-Werror>")

set(RINGBENCH_HAS_CUDA OFF)
if(RINGBENCH_CUDA)
  find_package(CUDAToolkit 12 QUIET)
endif()
if(CUDAToolkit_FOUND AND CUDAToolkit_NVCC_EXECUTABLE AND NOT CMAKE_CUDA_COMPILER)
  # nvcc refuses host compilers that are newer than it knows, which should not cost the CPU path.
  file(WRITE ${PROJECT_BINARY_DIR}/nvcc_trial.cu "#include <cmath>\n__global__ void kernel() {}\n")
  if(DEFINED ENV{CUDAHOSTCXX})
    set(host_compiler -ccbin $ENV{CUDAHOSTCXX})
  endif()
  execute_process(COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} ${host_compiler} -c nvcc_trial.cu
    WORKING_DIRECTORY ${PROJECT_BINARY_DIR} RESULT_VARIABLE failed ERROR_VARIABLE complaint)
  if(failed)
    message(WARNING "nvcc cannot compile, so the CUDA path is left out. If it rejects the host "
      "compiler, set CUDAHOSTCXX to an older g++.\n${complaint}")
  else()
    set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE} CACHE FILEPATH "CUDA compiler")
  endif()
endif()
if(RINGBENCH_CUDA AND CUDAToolkit_FOUND AND CMAKE_CUDA_COMPILER)
  # Each executable picks its runtime: NVIDIA's static one, or the tests' stand-in.
  set(CMAKE_CUDA_RUNTIME_LIBRARY None)
  set(CMAKE_CUDA_ARCHITECTURES OFF)
  enable_language(CUDA)
  # CMake 3.25 ignores CUDA_STANDARD 20, so device code is C++17.
  # One PTX serves every chip: sm_86 and sm_89 run the sm_80 code, and later chips compile the PTX.
  # A run warns about those chips, and tool/cases/machine/platform.cpp says which they are.
  set(CMAKE_CUDA_STANDARD 17)
  string(APPEND CMAKE_CUDA_FLAGS " --expt-relaxed-constexpr --no-compress")
  set(RINGBENCH_CUDA_CODE -gencode=arch=compute_80,code=[compute_80,sm_80,sm_90])
  set(RINGBENCH_HAS_CUDA ON)
endif()

# pip hides a build's messages, so a program without CUDA has to say why, and what to do.
set(build_again "build it again")
if(SKBUILD)
  set(build_again "install it again with pip's --force-reinstall --no-deps --no-cache-dir")
endif()
if(NOT RINGBENCH_CUDA)
  set(RINGBENCH_WHY_NO_CUDA "RINGBENCH_CUDA was OFF")
  set(RINGBENCH_HOW_TO_GET_CUDA "turn that on and ${build_again}")
elseif(CUDAToolkit_FOUND AND CUDAToolkit_NVCC_EXECUTABLE)
  set(RINGBENCH_WHY_NO_CUDA "nvcc could not compile")
  set(RINGBENCH_HOW_TO_GET_CUDA "set CUDAHOSTCXX to a g++ that nvcc accepts and ${build_again}")
else()
  set(RINGBENCH_WHY_NO_CUDA "no CUDA 12 or 13 toolkit was found")
  set(RINGBENCH_HOW_TO_GET_CUDA "put its nvcc on the PATH and ${build_again}")
endif()
message(STATUS "ringbench: CUDA path ${RINGBENCH_HAS_CUDA}")
