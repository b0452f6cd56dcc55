// This is where reading starts: it turns a user's files and flags into what `judge` is given, and
// says how it read them. docs/check-files.md has the main rules.
#pragma once

#include <set>

#include "tool/base/parallel_for.hpp"
#include "tool/check/check_input.hpp"
#include "tool/check/reading/rank_files.hpp"
#include "tool/problem/result.hpp"

namespace ringbench {

// What the flags say beyond the job.
struct ReadingFlags {
  ShardFlags shards;
  std::set<std::string, std::less<>> given;  // The flags that have a value, without their dashes.
  std::set<std::string, std::less<>> recorded;    // Those of them whose value is a capture's.
  std::set<std::string, std::less<>> from_model;  // These are not given, and --model sets them.
};

struct FilesAsRead {
  std::vector<CheckInput> parts;  // There is one, or under --shards partial one for each rank.
  std::vector<TensorId> used;     // These are the tensors of the files that count.
  Findings findings;              // It has no diagnosis.
};

// The job has the shapes of `file`, whose lengths have been set. This refuses whatever would leave
// the verdict in doubt.
FilesAsRead read_files(const InputFile& file, const Job& job, const ReadingFlags& flags,
                       ParallelFor& parallel);

}  // namespace ringbench
