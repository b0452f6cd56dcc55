// Something that a real GPU would punish, or would be allowed to.
#pragma once

#include <driver_types.h>

#include <stdexcept>
#include <string>

namespace gpusim {

struct Fault : std::runtime_error {
  Fault(cudaError_t error, const std::string& message) : runtime_error(message), code(error) {}
  cudaError_t code;
};

// Throws a Fault whose message is formatted by printf's rules.
[[noreturn, gnu::format(printf, 2, 3)]] void fail(cudaError_t code, const char* format, ...);

// Writes one line on stderr, and keeps it for last_report().
void report(const std::string& message);

}  // namespace gpusim
