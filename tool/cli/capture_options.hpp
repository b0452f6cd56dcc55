// Turns what `ringbench.capture` recorded into the flags that it stands for.
#pragma once

#include <set>

#include "tool/check/reading/capture.hpp"
#include "tool/cli/options.hpp"

namespace ringbench {

struct CaptureOptions {
  Options options;                              // The user's flags, with those of the capture.
  std::set<std::string, std::less<>> recorded;  // The flags that came from the capture.
  std::vector<std::string> notes;
};

// For `check`. It refuses a capture that is not whole, and a flag that contradicts a recorded
// setting unless --ignore names that. Without a capture, the options stay as they are.
CaptureOptions options_to_check(const Capture& capture, const Options& given);

// For --inputs, which may name the folder or the file of a capture of one rank. A flag takes the
// place of a recorded setting, since the capture's results are not used.
CaptureOptions options_to_run(const Options& given);

}  // namespace ringbench
