// From a kernel's PTX to the program that warps run.
#pragma once

#include "tests/gpusim/core/program.hpp"
#include "tests/gpusim/ptx/module.hpp"

namespace gpusim {

Program decode(const Entry& entry);

}  // namespace gpusim
