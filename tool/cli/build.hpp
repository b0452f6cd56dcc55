// Declares what --version says about this build. cmake/describe.cmake writes the definitions.
#pragma once

namespace ringbench {

extern const char* const kCommit;
extern const char* const kBuildOptions;  // It holds whole lines, each with its newline.

}  // namespace ringbench
