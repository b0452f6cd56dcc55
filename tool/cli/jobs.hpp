// From flags to jobs: lists multiply, and what is not given gets its default.
#pragma once

#include "tool/cli/model_options.hpp"
#include "tool/problem/job.hpp"
#include "tool/verify/input_file.hpp"

namespace ringbench {

// The defaults that depend on the command and the machine.
struct Defaults {
  bool baseline = false;  // whether `naive` is among the algorithms
  std::vector<int64_t> ranks;
  std::vector<int64_t> seq_lens;
  std::vector<Pattern> patterns;
  double reference_seconds = 1;
  int64_t head_dim = 128;
  bool self_test = false;      // each case stands for those that show the planted faults
  bool with_one_rank = false;  // one rank is added to a list of several counts
  bool single = false;         // each defaulted list shrinks to its first value
};

// One set of flags: the command line, or one of a suite's cases beneath it.
class JobSet {
 public:
  // Opens --inputs and --model.
  explicit JobSet(Options options);
  JobSet(Options options, InputFile file);

  // A job may still contradict itself; whether that is an error depends on the others.
  std::vector<Job> jobs(const Defaults& defaults) const;

  // Refuses an input file that a job cannot use. Returns what the user should know about it,
  // and about the model.
  std::vector<std::string> require_usable_inputs(const std::vector<Job>& jobs) const;

 private:
  void require_model_in_file() const;
  std::vector<std::string> model_notes() const;
  Case fixed_part() const;
  Layer layer() const;
  Checking checking(const Defaults& defaults) const;
  std::vector<Case> cases(const Defaults& defaults) const;
  std::vector<int64_t> rank_counts(const Defaults& defaults) const;
  std::vector<std::string> algorithm_names(const Defaults& defaults) const;
  std::vector<int64_t> seq_lens(const Case& c, const Defaults& defaults) const;
  std::vector<int64_t> extent(std::string_view flag, int64_t most, TensorId tensor,
                              int64_t Shape::* member, std::vector<int64_t> otherwise) const;
  void complete(Case& c) const;

  Options options_;
  std::optional<ModelConfig> config_;
  std::optional<InputFile> file_;
};

}  // namespace ringbench
