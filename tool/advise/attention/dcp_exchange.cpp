#include "tool/advise/attention/dcp_exchange.hpp"

namespace ringbench {

DcpStyle dcp_style(const AdviceRequest& request) {
  return request.framework->dcp_style(request.model);
}

std::vector<Collective> dcp_collectives(const DcpStyle& style, const Case& c, double sequences) {
  const double rows = sequences * static_cast<double>(c.heads);
  const double outputs = rows * static_cast<double>(c.value_dim);
  const double lse_bytes = rows * sizeof(float);
  const Collective gather_of_lses{Exchange::all_gather, lse_bytes * c.ranks};
  std::vector<Collective> calls;
  if (style.gathers_queries)
    calls.push_back(
        {Exchange::all_gather, rows * static_cast<double>(c.head_dim) * size_of(c.dtype)});
  switch (style.merge) {
    case DcpMerge::reduce_scatter:  // It takes as long as an all-gather.
      calls.push_back(gather_of_lses);
      calls.push_back({Exchange::all_gather, outputs * size_of(c.dtype)});
      break;
    case DcpMerge::all_reduce:
      calls.push_back(gather_of_lses);
      calls.push_back({Exchange::all_reduce, outputs * sizeof(float)});
      break;
    case DcpMerge::all_to_all:
      calls.push_back({Exchange::all_to_all, outputs * size_of(c.dtype) + lse_bytes});
      break;
  }
  return calls;
}

Collective gather_of_outputs(const Case& c) {
  return {Exchange::all_gather,
          static_cast<double>(c.batch * c.heads * c.value_dim) * size_of(c.dtype)};
}

}  // namespace ringbench
