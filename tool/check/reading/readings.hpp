// This puts into words how the files were read, so that a user can see a misreading at a glance.
#pragma once

#include "tool/check/reading/file_mask.hpp"
#include "tool/check/reading/read_files.hpp"

namespace ringbench {

// Each says what was taken, and where it came from.
std::vector<Reading> readings_of(const PlacedFiles& files, const FileMask& mask,
                                 const ReadingFlags& flags);

}  // namespace ringbench
