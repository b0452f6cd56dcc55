// This finds a tensor whose bounds are so wide that a pass would say nothing about it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tool/verify/bounds.hpp"

namespace ringbench {

struct Blindness {
  bool from_large_scores = false;  // Otherwise the tensor underflows.
  std::string reason;              // It says what the user can change.
};

// It is set if zeros would pass in every row of the tensor, although the exact rows are not zero.
std::optional<Blindness> blindness_of(TensorId tensor, DType dtype,
                                      const std::vector<ExpectedRow>& rows);

}  // namespace ringbench
