# Installed packages come first. What is missing is downloaded at a pinned version, which needs no
# root. RINGBENCH_MIRROR names a folder or URL that holds the same archives as NAME-TAG.tar.gz.
include(FetchContent)
if(POLICY CMP0135)
  cmake_policy(SET CMP0135 NEW)
endif()

option(RINGBENCH_DOWNLOAD_ALL "Download the dependencies even where they are installed" OFF)
set(RINGBENCH_MIRROR "$ENV{RINGBENCH_MIRROR}" CACHE STRING "Where to get the archives instead")

find_package(Threads REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)

# Unpacks a GitHub project's archive without configuring it, and sets `folder`.
function(ringbench_download repository tag folder)
  cmake_path(GET repository FILENAME name)
  set(url https://github.com/${repository}/archive/${tag}.tar.gz)
  if(RINGBENCH_MIRROR)
    set(url ${RINGBENCH_MIRROR}/${name}-${tag}.tar.gz)
  endif()
  message(STATUS "ringbench: ${name} from ${url}")
  FetchContent_Declare(${name} URL ${url} SOURCE_SUBDIR do-not-configure)
  FetchContent_MakeAvailable(${name})
  set(${folder} ${${name}_SOURCE_DIR} PARENT_SCOPE)
endfunction()

# Makes ringbench::NAME, for a library that is used through its headers alone.
function(ringbench_headers name header repository tag subfolder)
  if(NOT RINGBENCH_DOWNLOAD_ALL)
    find_path(RINGBENCH_${name}_INCLUDE ${header})
    set(include ${RINGBENCH_${name}_INCLUDE})
  endif()
  if(NOT include)
    ringbench_download(${repository} ${tag} folder)
    set(include ${folder}/${subfolder})
  endif()
  add_library(ringbench::${name} INTERFACE IMPORTED)
  target_include_directories(ringbench::${name} INTERFACE ${include})
endfunction()

# Finds a CMake package, or builds it as part of this project, without its warnings.
macro(ringbench_package name repository tag)
  if(NOT RINGBENCH_DOWNLOAD_ALL)
    find_package(${name} CONFIG QUIET)
  endif()
  if(NOT ${name}_FOUND)
    ringbench_download(${repository} ${tag} folder)
    add_subdirectory(${folder} ${PROJECT_BINARY_DIR}/_deps/${name} EXCLUDE_FROM_ALL)
  endif()
endmacro()

ringbench_headers(fmt fmt/core.h fmtlib/fmt 10.2.1 include)
ringbench_headers(cxxopts cxxopts.hpp jarro2783/cxxopts v3.1.1 include)
ringbench_headers(json nlohmann/json.hpp nlohmann/json v3.11.3 single_include)
ringbench_headers(highway hwy/highway.h google/highway 1.0.7 .)
# Its assertion handler is the one part of its core that would need its library.
target_compile_options(ringbench::fmt INTERFACE "-DFMT_ASSERT(condition,message)=(void)0")

if(RINGBENCH_TESTS)
  set(BUILD_GMOCK OFF CACHE BOOL "")
  set(INSTALL_GTEST OFF CACHE BOOL "")
  set(BENCHMARK_ENABLE_TESTING OFF CACHE BOOL "")
  set(BENCHMARK_ENABLE_WERROR OFF CACHE BOOL "")
  set(BENCHMARK_ENABLE_INSTALL OFF CACHE BOOL "")
  ringbench_package(GTest google/googletest v1.14.0)
  ringbench_package(benchmark google/benchmark v1.8.3)
  ringbench_package(rapidcheck emil-e/rapidcheck ff6af6fc683159deb51c543b065eba14dfcf329b)
endif()
