#include "tests/gpusim/fault.hpp"

#include <array>
#include <cstdarg>
#include <cstdio>
#include <mutex>

#include "tests/gpusim/gpusim.hpp"

namespace gpusim {
namespace {

std::mutex report_mutex;
std::string latest_report;

}  // namespace

void fail(cudaError_t code, const char* format, ...) {
  std::array<char, 2048> message{};
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(message.data(), message.size(), format, arguments);
  va_end(arguments);
  throw Fault(code, message.data());
}

void report(const std::string& message) {
  const std::scoped_lock lock(report_mutex);
  latest_report = message;
  std::fprintf(stderr, "gpusim: %s\n", message.c_str());
}

std::string last_report() {
  const std::scoped_lock lock(report_mutex);
  return latest_report;
}

}  // namespace gpusim
