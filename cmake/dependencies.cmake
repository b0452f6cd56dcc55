# Installed packages come first. What is missing is downloaded at a pinned commit, which needs no
# root. RINGBENCH_MIRROR names a folder or URL that holds the same archives as NAME-COMMIT.tar.gz.
include(FetchContent)
if(POLICY CMP0135)
  cmake_policy(SET CMP0135 NEW)
endif()

option(RINGBENCH_DOWNLOAD_ALL "Download the dependencies even where they are installed" OFF)
set(RINGBENCH_MIRROR "$ENV{RINGBENCH_MIRROR}" CACHE STRING "Where to get the archives instead")

find_package(Threads REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
# GCC's runtime is linked statically, because a cluster's nodes often lack it.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libgomp.a
  OUTPUT_VARIABLE static_gomp OUTPUT_STRIP_TRAILING_WHITESPACE)
if(OpenMP_gomp_LIBRARY AND EXISTS "${static_gomp}")
  set_property(TARGET OpenMP::OpenMP_CXX PROPERTY INTERFACE_LINK_LIBRARIES
    ${static_gomp} Threads::Threads ${CMAKE_DL_LIBS})
endif()

# Unpacks a GitHub project's archive without configuring it, and sets `folder`.
function(ringbench_download repository commit folder)
  cmake_path(GET repository FILENAME name)
  set(url https://github.com/${repository}/archive/${commit}.tar.gz)
  if(RINGBENCH_MIRROR)
    set(url ${RINGBENCH_MIRROR}/${name}-${commit}.tar.gz)
  endif()
  message(STATUS "ringbench: ${name} from ${url}")
  FetchContent_Declare(${name} URL ${url} SOURCE_SUBDIR do-not-configure)
  FetchContent_MakeAvailable(${name})
  set(${folder} ${${name}_SOURCE_DIR} PARENT_SCOPE)
endfunction()

# Makes ringbench::NAME, for a library that is used through its headers alone.
function(ringbench_headers name header repository commit subfolder)
  if(NOT RINGBENCH_DOWNLOAD_ALL)
    find_path(RINGBENCH_${name}_INCLUDE ${header})
    set(include ${RINGBENCH_${name}_INCLUDE})
  endif()
  if(NOT include)
    ringbench_download(${repository} ${commit} folder)
    set(include ${folder}/${subfolder})
  endif()
  add_library(ringbench::${name} INTERFACE IMPORTED)
  target_include_directories(ringbench::${name} INTERFACE ${include})
endfunction()

# Finds a CMake package, or builds it as part of this project, without its warnings.
macro(ringbench_package name repository commit)
  if(NOT RINGBENCH_DOWNLOAD_ALL)
    find_package(${name} CONFIG QUIET)
  endif()
  if(NOT ${name}_FOUND)
    ringbench_download(${repository} ${commit} folder)
    add_subdirectory(${folder} ${PROJECT_BINARY_DIR}/_deps/${name} EXCLUDE_FROM_ALL)
  endif()
endmacro()

ringbench_headers(fmt fmt/core.h fmtlib/fmt  # 10.2.1
  e69e5f977d458f2650bb346dadf2ad30c5320281 include)
ringbench_headers(cxxopts cxxopts.hpp jarro2783/cxxopts  # 3.1.1
  eb787304d67ec22f7c3a184ee8b4c481d04357fd include)
ringbench_headers(json nlohmann/json_fwd.hpp nlohmann/json  # 3.11.3
  9cca280a4d0ccf0c08f47a99aa71d1b0e52f8d03 single_include)
ringbench_headers(rapidjson rapidjson/encodedstream.h Tencent/rapidjson  # 1.1.0
  f54b0e47a08782a6131cc3d60f94d038fa6e0a51 include)
ringbench_headers(highway hwy/highway.h google/highway  # 1.0.7
  ba0900a4957b929390ab73827235557959234fea .)
# Its assertion handler is the one part of its core that would need its library.
target_compile_options(ringbench::fmt INTERFACE "-DFMT_ASSERT(condition,message)=(void)0")

if(RINGBENCH_TESTS)
  set(BUILD_GMOCK OFF CACHE BOOL "")
  set(INSTALL_GTEST OFF CACHE BOOL "")
  set(BENCHMARK_ENABLE_TESTING OFF CACHE BOOL "")
  set(BENCHMARK_ENABLE_WERROR OFF CACHE BOOL "")
  set(BENCHMARK_ENABLE_INSTALL OFF CACHE BOOL "")
  ringbench_package(GTest google/googletest  # 1.14.0
    f8d7d77c06936315286eb55f8de22cd23c188571)
  ringbench_package(benchmark google/benchmark  # 1.8.3
    344117638c8ff7e239044fd0fa7085839fc03021)
  ringbench_package(rapidcheck emil-e/rapidcheck ff6af6fc683159deb51c543b065eba14dfcf329b)
endif()

# zlib is static, so that the binary can be copied. Only inflating is needed.
if(NOT RINGBENCH_DOWNLOAD_ALL)
  find_path(RINGBENCH_zlib_INCLUDE zlib.h)
  find_library(RINGBENCH_zlib_LIBRARY libz.a)
endif()
if(NOT RINGBENCH_DOWNLOAD_ALL AND RINGBENCH_zlib_INCLUDE AND RINGBENCH_zlib_LIBRARY)
  add_library(ringbench_zlib INTERFACE)
  target_include_directories(ringbench_zlib SYSTEM INTERFACE ${RINGBENCH_zlib_INCLUDE})
  target_link_libraries(ringbench_zlib INTERFACE ${RINGBENCH_zlib_LIBRARY})
else()
  enable_language(C)
  ringbench_download(madler/zlib  # 1.3.1
    51b7f2abdade71cd9bb0e7a373ef2610ec6f9daf folder)
  set(sources adler32.c crc32.c inffast.c inflate.c inftrees.c zutil.c)
  list(TRANSFORM sources PREPEND ${folder}/)
  add_library(ringbench_zlib STATIC ${sources})
  target_include_directories(ringbench_zlib SYSTEM PUBLIC ${folder})
endif()
add_library(ringbench::zlib ALIAS ringbench_zlib)
