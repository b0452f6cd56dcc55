// The ways a command ends early. Each message is one sentence: what was wrong, and what to do.
#pragma once

#include <stdexcept>
#include <system_error>

#include "tool/problem/text.hpp"

namespace ringbench {

enum class ExitCode { success = 0, failed = 1, bad_input = 2, broken = 3, interrupted = 130 };

class Error : public std::runtime_error {
 public:
  Error(ExitCode code, const std::string& message) : std::runtime_error(message), code_(code) {}
  ExitCode code() const { return code_; }

 private:
  ExitCode code_;
};

// An allocation that failed. It has a type of its own because a smaller case may still fit.
class OutOfMemory : public Error {
 public:
  enum class Kind { host, gpu };

  OutOfMemory(Kind kind, const std::string& message)
      : Error(ExitCode::broken, message), kind_(kind) {}
  Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

// Bad flags or input.
template <class... Args>
[[noreturn]] void refuse(fmt::format_string<const Args&...> pattern, const Args&... arguments) {
  throw Error(ExitCode::bad_input, text(pattern, arguments...));
}

// A run broke: a dead rank, a time-out, a library's failure, a failed write.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<const Args&...> pattern, const Args&... arguments) {
  throw Error(ExitCode::broken, text(pattern, arguments...));
}

// What errno says.
inline std::string last_system_error() { return std::generic_category().message(errno); }

}  // namespace ringbench
