#include "tool/impl/shrink/failure_signs.hpp"

#include <cmath>

namespace ringbench {
namespace {

// An LSE that is a little off, as one kept in 16 bits is, moves the weights by as much. The other
// tensors then fail in some cases and not in others, all for that one reason.
bool follows_from_lse(const Check& check, const std::vector<Check>& checks) {
  constexpr double kSlightShare = 1.0 / 64;  // This is four roundings to bf16.
  constexpr double kMostGrowth = 3;
  const auto lse = std::ranges::find(checks, TensorId::lse, &Check::tensor);
  if (check.tensor == TensorId::lse || lse == checks.end() || lse->passed) return false;
  return lse->max_abs_error < kSlightShare * (std::abs(lse->worst.expected) + 1) &&
         check.max_row_error < kMostGrowth * lse->max_abs_error;
}

}  // namespace

FailureSigns FailureSigns::unexplained_in(FailureSigns other) const {
  if (other.outcome != outcome) return other;
  const bool has_wrong_out = names.contains(std::string(name_of(TensorId::out)));
  const bool is_gross = other.is_far_worse_than(*this);
  std::erase_if(other.names, [&](const std::string& name) {
    const bool is_tensor = tensor_named(name) != TensorId::unknown;
    if (is_tensor && is_gross) return false;
    return names.contains(name) || (has_wrong_out && tensor_named(name) == TensorId::lse);
  });
  return other;
}

bool FailureSigns::is_far_worse_than(const FailureSigns& other) const {
  // The gap between these keeps one cause, whose errors vary, from becoming two kinds.
  constexpr double kMostOfLooseRounding = 4;
  constexpr double kLeastOfAGrossError = 16;
  // One error is a far larger share of a finer dtype's bound, so it must also have grown.
  constexpr double kLeastGrowth = kLeastOfAGrossError / kMostOfLooseRounding;
  return share_of_bound > kLeastOfAGrossError && other.share_of_bound < kMostOfLooseRounding &&
         row_error >= kLeastGrowth * other.row_error;
}

bool FailureSigns::explains(const FailureSigns& other) const {
  return unexplained_in(other).names.empty();
}

bool FailureSigns::overlaps(const FailureSigns& other) const {
  const auto is_shared = [&](const std::string& name) {
    const bool is_tensor = tensor_named(name) != TensorId::unknown;
    return names.contains(name) && !(is_tensor && is_far_worse_than(other));
  };
  return other.outcome == outcome && std::ranges::any_of(other.names, is_shared);
}

FailureSigns failure_signs(const Result& result) {
  if (!result.impl || !result.impl->failed()) return {};
  const ImplResult& impl = *result.impl;
  FailureSigns signs{.outcome = impl.outcome};
  if (impl.outcome == Outcome::wrong) {
    for (const Check& check : result.checks) {
      if (!check.passed && !follows_from_lse(check, result.checks))
        signs.names.emplace(name_of(check.tensor));
    }
    const std::string out(name_of(TensorId::out));
    if (signs.names.contains(out)) signs.names = {out};
    if (impl.changed_inputs) signs.names.emplace("changes an input");
  }
  if (signs.names.empty()) signs.names = {impl.symptom};
  for (const Check& check : result.checks) {
    signs.share_of_bound = std::max(signs.share_of_bound, check.share_of_bound);
    if (!check.passed) signs.row_error = std::max(signs.row_error, check.max_row_error);
  }
  return signs;
}

}  // namespace ringbench
