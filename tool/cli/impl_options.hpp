// Reads the flags of a run that has users' functions (--impl), and refuses those that do not go
// with them or that need them.
#pragma once

#include "tool/cases/machine/platform_options.hpp"
#include "tool/cli/suite_options.hpp"
#include "tool/impl/impl_settings.hpp"

namespace ringbench {

void require_flags_to_suit_impl(const SuiteOptions& options);

// Returns a note for each flag that applies only to the algorithms beside the functions. A flag of
// the whole run is refused if there are no such algorithms.
std::vector<std::string> notes_on_algorithms_flags(const SuiteOptions& options,
                                                   bool has_algorithms);

ImplSettings impl_settings_of(const Options& run, const PlatformOptions& platform);

}  // namespace ringbench
