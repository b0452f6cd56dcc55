// This works out which token each row of a rank's file is, from token_index or from --shards.
#pragma once

#include "tool/check/reading/placed_tensor.hpp"
#include "tool/check/reading/rank_files.hpp"

namespace ringbench {

// The maps are also set for whole tensors, if --ranks says that several ranks computed them.
FileShards read_shards(const InputFile& file, const Case& c, const ShardFlags& flags);

// The sharding of the first batch row. It is unset if there is one rank.
std::optional<Sharding> first_row_sharding(const FileShards& shards, const Case& c);

}  // namespace ringbench
