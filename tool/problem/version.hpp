// The version of ringbench.
#pragma once

namespace ringbench {

// The build reads the project's version from this line.
constexpr const char* kVersion = "0.1.0";

}  // namespace ringbench
