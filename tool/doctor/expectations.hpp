// Holds what `doctor` measured against the profile or the earlier run that --expect names.
#pragma once

#include "tool/doctor/norms.hpp"
#include "tool/problem/hardware.hpp"

namespace ringbench {

// `now` and `speeds` are this run's. A part that cannot be compared has a norm of 0.
Norms expected_norms(const ExpectedHardware& expected, const Profile& now, const Speeds& speeds);

// `now` is unset if nothing was measured. Unless the user or a launcher chose the number of ranks,
// fewer than an earlier run had means that GPUs have gone missing.
ExpectVerdict compare_with_expected(const ExpectedHardware& expected,
                                    const std::optional<Profile>& now, const Speeds& speeds,
                                    bool ranks_were_chosen);

}  // namespace ringbench
