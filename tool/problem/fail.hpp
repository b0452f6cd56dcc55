// Throws an Error with a formatted message. This is apart from errors.hpp, which the library
// installs, so that programs that use the library do not need fmt.
#pragma once

#include <system_error>

#include "tool/base/text.hpp"
#include "tool/problem/errors.hpp"

namespace ringbench {

// Ends the command because of bad flags or input (exit code 2).
template <class... Args>
[[noreturn]] void refuse(fmt::format_string<const Args&...> pattern, const Args&... arguments) {
  throw Error(ExitCode::bad_input, text(pattern, arguments...));
}

// Ends the command because a run broke, as when a rank dies or a write fails (exit code 3).
template <class... Args>
[[noreturn]] void fail(fmt::format_string<const Args&...> pattern, const Args&... arguments) {
  throw Error(ExitCode::broken, text(pattern, arguments...));
}

// The system's message for errno.
inline std::string last_system_error() { return std::generic_category().message(errno); }

}  // namespace ringbench
