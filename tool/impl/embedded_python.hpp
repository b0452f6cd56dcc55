// The Python that a rank runs, which the binary carries (cmake/embed_python.cmake).
#pragma once

#include <span>
#include <string_view>

namespace ringbench {

// A zip archive of tool/python/ringbench_rank, which Python imports from as it is.
std::string_view embedded_python();

// The modules of ringbench_rank.adapters, without those whose names begin with an underscore.
std::span<const std::string_view> embedded_adapters();

}  // namespace ringbench
