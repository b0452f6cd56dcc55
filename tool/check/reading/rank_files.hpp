// These functions look at the ranks' files as a set: whether one is missing, and how long a
// sequence they make.
#pragma once

#include "tool/check/sharding.hpp"
#include "tool/verify/input_file.hpp"

namespace ringbench {

// Under this name, each rank's outputs are over its own keys alone.
constexpr std::string_view kPartialShards = "partial";

// The names that --shards takes.
std::vector<std::string> shards_words();

// What --shards and --ranks say.
struct ShardFlags {
  std::optional<std::string> name;
  std::optional<int> ranks;

  bool partial() const { return name == kPartialShards; }
  bool dcp() const { return name == kDcpShards; }
  bool shards_only_keys() const { return partial() || dcp(); }  // Each rank has all the queries.
};

// Refuses files that show that a rank's is missing.
void require_every_rank(const TensorSet& tensors, const ShardFlags& flags);

// Files may be numbered from 1, so a missing file 0 shows only as a failure that nothing explains.
void refuse_if_first_rank_may_be_missing(const TensorSet& tensors, const ShardFlags& flags);

// Shards add up, but a tensor that every file repeats counts once, and so does a token that
// token_index puts on several ranks.
SequenceLengths sequence_lengths(const InputFile& file, const ShardFlags& flags);

}  // namespace ringbench
