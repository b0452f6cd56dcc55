// Reads the list that --impl gives.
#pragma once

#include "tool/cli/options.hpp"

namespace ringbench {

// The functions, each once, as cases name them. Paths in the list are relative to `folder`. This
// refuses a name that is neither a file nor an adapter.
std::vector<std::string> impl_names(std::string_view list, const std::string& folder);

// There are none if --impl is absent.
std::vector<std::string> impl_names(const Options& options);

}  // namespace ringbench
