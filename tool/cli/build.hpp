// What --version says of this build. cmake/describe.cmake writes the definitions.
#pragma once

namespace ringbench {

extern const char* const kCommit;
extern const char* const kBuildOptions;  // whole lines

}  // namespace ringbench
