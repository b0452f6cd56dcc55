# The build of `make sanitize`, made to compile quickly: unoptimised, and without debug information
# (CMAKE_FLAGS=-DCMAKE_CXX_FLAGS=-g gives reports their line numbers).
set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
target_compile_options(ringbench_options INTERFACE ${sanitizers} -D_GLIBCXX_ASSERTIONS
  -Wno-deprecated-declarations)  # libstdc++ 12 calls its own deprecated functions
target_link_options(ringbench_options INTERFACE ${sanitizers})

target_precompile_headers(ringbench_tool PRIVATE <algorithm> <array> <atomic> <chrono> <cmath>
  <filesystem> <functional> <future> <map> <memory> <optional> <set> <span> <string> <variant>
  <vector>)

# The fuzzer links the same objects. Only the parsers tell it of their coverage, which is slow.
file(CONFIGURE OUTPUT parsers.txt CONTENT
  "src:*tool/formats/*\nsrc:*tool/cli/*\nsrc:*tool/problem/*\nfun:*\n")
target_compile_options(ringbench_tool PRIVATE
  -fsanitize=fuzzer-no-link -fsanitize-coverage-allowlist=${PROJECT_BINARY_DIR}/parsers.txt)
add_executable(ringbench-fuzz tests/fuzz/readers.cpp)
target_link_libraries(ringbench-fuzz PRIVATE ringbench::ringbench)
target_link_options(ringbench-fuzz PRIVATE -fsanitize=fuzzer)
