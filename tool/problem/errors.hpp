// The errors that ringbench throws, and the exit code of each. A message is one sentence that says
// what was wrong and what to do.
#pragma once

#include <stdexcept>
#include <string>

namespace ringbench {

enum class ExitCode {
  success = 0,
  failed = 1,
  bad_input = 2,
  broken = 3,
  inconclusive = 4,
  interrupted = 130,
};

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

}  // namespace ringbench
