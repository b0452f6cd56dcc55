// A case of a user's function holds one attention problem for each group and micro-batch. They
// differ only in their inputs, so that a function which mixes two of them up is wrong.
#pragma once

#include "tool/impl/messages.hpp"
#include "tool/verify/inputs.hpp"

namespace ringbench {

// The groups take the world's ranks in turn.
inline int group_of(const Case& c, int world_rank) { return world_rank % c.groups; }
inline int rank_in_group(const Case& c, int world_rank) { return world_rank / c.groups; }
inline int world_rank_of(const Case& c, int group, int rank) { return rank * c.groups + group; }

// One of the problems, as a job of the ring. Its inputs are those that the ring would be given.
Job problem_of(Job job, int group = 0, int micro_batch = 0);

// If `pattern` is unset, these are the inputs that are timed. dout is zero for padded queries, as
// it is under a loss mask.
Inputs problem_inputs(const Job& problem, std::optional<Pattern> pattern);

// What a rank of the group holds under a sharding of kShardingNames, or kDcpShards.
RankTokens tokens_under(std::string_view sharding, const Case& problem, int rank);

// The shape of the part of a tensor that a rank with these tokens holds.
Shape shape_on_rank(const Case& c, TensorId tensor, const RankTokens& tokens);

// Writes that part of an input, dense and in the input's dtype.
void write_shard(std::byte* target, const Case& problem, TensorId tensor, const InputTensor& input,
                 const RankTokens& tokens, const std::function<void()>& made_progress);

}  // namespace ringbench
