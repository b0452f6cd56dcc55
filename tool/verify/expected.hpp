// The reference's answer for the sampled rows of a case, with the bound on each row's error.
#pragma once

#include "reference/attention.hpp"
#include "tool/verify/crew.hpp"
#include "tool/verify/inputs.hpp"

namespace ringbench {

struct ExpectedRow {
  std::vector<double> value;
  double size = 0;   // what its error is quoted relative to
  double bound = 0;  // on the norm of its error
  double noise = 0;  // the part of the bound that is fp32's, relative
};

ExpectedRow expected_row(DType dtype, const reference::Sum& sum, double noise);

// By tensor name, in the order of Sample::rows_of.
using Expected = std::map<std::string, std::vector<ExpectedRow>, std::less<>>;

Expected expected_of(const Case& c, const Sample& sample, const Inputs& inputs, Crew& crew);

}  // namespace ringbench
