// Puts a case to the reference, and spreads the rows over threads.
#pragma once

#include "reference/attention.hpp"
#include "tool/base/parallel_for.hpp"
#include "tool/verify/inputs.hpp"

namespace ringbench {

// Everything but the readers of q, k, v and dout.
reference::Attention definition_of(const Case& c, const Inputs& inputs);

reference::Reader reader_of(const Source& source, const ParallelFor& parallel);

struct Exact {
  std::vector<reference::Query> queries;
  std::vector<reference::Key> keys;
  std::vector<double> query_noise;  // see fp32_noise
  double key_noise = 0;             // the largest of the queries'
};

// For the keys' gradients, `queries` must hold every row whose dout is not zero.
Exact solve(const Case& c, const reference::Attention& attention, const std::vector<RowId>& queries,
            const std::vector<RowId>& keys, ParallelFor& parallel);

}  // namespace ringbench
