#include "tool/check/survey.hpp"

#include "tool/verify/nonzero_rows.hpp"

namespace ringbench {

Survey::Survey(const CheckInput& input, ParallelFor& parallel)
    : mask(reference::mask_of(input.mask)), kinds(input, mask, parallel) {
  const Case& c = input.c();
  std::vector<RowId> nonzero;
  if (c.backward)
    nonzero = nonzero_query_rows(input.inputs.at(TensorId::dout), input.mask, parallel);
  std::erase_if(nonzero, [&](const RowId& row) { return kinds.of_query(row) != RowKind::real; });
  nonzero_dout_rows = std::make_shared<const std::vector<RowId>>(std::move(nonzero));

  std::vector<TensorId> tensors;
  for (const auto& [tensor, output] : input.outputs) {
    tensors.push_back(tensor);
    copies.try_emplace(tensor, output, shape_of(c, tensor));
    scans.try_emplace(tensor);
  }
  parallel.run(std::ssize(tensors), [&](int64_t i) {
    scans.at(tensors[i]) = scan_output(input, tensors[i], kinds, copies.at(tensors[i]), parallel);
  });

  // A known sharding only adds to the tests, so that naming it can never loosen a verdict. A shard
  // of up to 32 ranks is made of whole runs or stripes.
  if (input.sharding) splits.push_back(split_of(c, *input.sharding));
  for (const int runs : {32, 64}) splits.push_back(split_into_runs(c, runs));
  splits.push_back(split_into_stripes(c, 32));
}

Split split_of(const Case& c, const Sharding& sharding) {
  Split split = split_by_rank(c, sharding.ranks(), [&](Side side, int64_t token) {
    return (side == Side::keys ? sharding.keys : sharding.queries).owner(token);
  });
  if (sharding.splits_heads()) return with_common_queries(std::move(split));
  return split;
}

}  // namespace ringbench
