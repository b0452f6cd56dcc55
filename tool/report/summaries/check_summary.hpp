// This builds what `check` prints: how it read the files, its verdicts and its diagnosis.
#pragma once

#include "tool/problem/result.hpp"
#include "tool/report/document/document.hpp"
#include "tool/verify/tensor_set.hpp"

namespace ringbench {

// `used` lists the tensors that counted, and the result has its findings.
Document check_summary(const TensorSet& tensors, const std::vector<TensorId>& used,
                       const Result& result);

}  // namespace ringbench
