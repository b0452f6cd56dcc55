#include "tool/verify/blindness.hpp"

#include <algorithm>

#include "tool/base/text.hpp"
#include "tool/problem/names.hpp"

namespace ringbench {

std::optional<Blindness> blindness_of(TensorId tensor, DType dtype,
                                      const std::vector<ExpectedRow>& rows) {
  // A tensor with one number for each head can cancel in all of them by chance.
  if (is_per_head(tensor)) return std::nullopt;
  bool has_size = false;
  double noise = 0;
  for (const ExpectedRow& row : rows) {
    if (row.bound < row.size) return std::nullopt;
    has_size = has_size || row.size > 0;
    noise = std::max(noise, row.noise);
  }
  if (!has_size) return std::nullopt;

  // A row's bound is up to five times its noise, so less noise than this cannot hide the row.
  constexpr double kBlindingNoise = 0.1;
  if (noise >= kBlindingNoise) {
    return Blindness{.from_large_scores = true,
                     .reason = text("the scores are so large that fp32's rounding decides {}, so "
                                    "any value would pass; see --scale",
                                    name_of(tensor))};
  }
  return Blindness{
      .reason = text("{} is too small for {} to hold, so zeros would pass as well; scale {} up",
                     name_of(tensor), name_of(dtype), is_gradient(tensor) ? "dout" : "v")};
}

}  // namespace ringbench
