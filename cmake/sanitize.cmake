# The build of `make sanitize`, made to compile quickly: mostly unoptimised, and without debug information
# (CMAKE_FLAGS=-DCMAKE_CXX_FLAGS=-g gives reports their line numbers).
set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
target_compile_options(ringbench_options INTERFACE ${sanitizers} -D_GLIBCXX_ASSERTIONS
  -fsanitize-address-outline-instrumentation
  -Wno-deprecated-declarations)  # libstdc++ 12 calls its own deprecated functions
target_link_options(ringbench_options INTERFACE ${sanitizers})

# Parsing these is most of a file's time.
set(standard <algorithm> <array> <atomic> <chrono> <cmath> <functional> <memory> <numeric>
  <optional> <span> <string> <variant> <vector>)
target_precompile_headers(ringbench_cpu_kernels PRIVATE ${standard} kernels/launch.hpp)

# Unoptimised, each vector instruction is a call, and the smallest run takes minutes. Optimised,
# these take minutes to compile under UBSan, so they have only AddressSanitizer.
file(GLOB vector_code kernels/cpu/sets/*.cpp)
set_source_files_properties(${vector_code} TARGET_DIRECTORY ringbench_cpu_kernels
  PROPERTIES COMPILE_OPTIONS "-O2;-Wno-pass-failed;-fno-sanitize=undefined,float-cast-overflow" SKIP_PRECOMPILE_HEADERS ON)

# The fuzzer links the same objects. Only the parsers tell it of their coverage, which is slow.
foreach(folder base cli formats problem)
  target_compile_options(ringbench_${folder} PRIVATE -fsanitize=fuzzer-no-link)
endforeach()
add_executable(ringbench-fuzz tests/fuzz/parsers.cpp)
target_link_libraries(ringbench-fuzz PRIVATE ringbench_tool ringbench::ringbench)
target_link_options(ringbench-fuzz PRIVATE -fsanitize=fuzzer)
