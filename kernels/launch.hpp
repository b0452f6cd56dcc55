// Everything that a device can be asked to compute. A kernel with nothing to write does nothing.
#pragma once

#include <variant>

#include "kernels/attention.hpp"
#include "kernels/layer.hpp"
#include "kernels/rowwise.hpp"

namespace ringbench {

using Launch = std::variant<Attend, AttendNaively, AttendBackward, Generate, Copy, MoveTokens,
                            Weigh, Normalize, RowDots, RmsNorm, RmsNormBackward, Project, Rotate>;

}  // namespace ringbench
