// Turns flags into jobs: lists multiply into cases, and whatever is not given gets its default.
//
// Most fields of a case are read by their rows in tool/problem/case_fields.cpp alone. jobs.cpp
// has the logic of the others, whose values depend on other fields, on a model or on a file.
// job_inputs.cpp opens the model and the file, and applies or checks them.
#pragma once

#include <functional>
#include <span>

#include "tool/cli/defaults.hpp"
#include "tool/cli/model_cases.hpp"
#include "tool/verify/input_file.hpp"

namespace ringbench {

// Builds a job whenever it is called. A case's lists of lengths may take a megabyte, so jobs are
// counted, and can be looked at one by one, in this form. It must not outlive its JobSet.
using LazyJob = std::function<Job()>;

// The jobs of one set of flags, which is the command line or one case of a suite.
class JobSet {
 public:
  // This opens the files that --inputs and --model name.
  explicit JobSet(Options options);
  // The cases get their shapes from `file`, but no mask, since `check` reads that for itself. Of a
  // model they get the one kind of layer that the tensors are of.
  JobSet(Options options, InputFile file);

  // A job may still contradict itself. Whether that is an error depends on the other jobs.
  std::vector<Job> jobs(const Defaults& defaults) const;
  std::vector<LazyJob> lazy_jobs(const Defaults& defaults) const;

  // Refuses an input file that a job cannot use. Returns what the user should know about the file.
  std::vector<std::string> require_usable_inputs(const std::vector<Job>& jobs) const;
  // The same for all of this set's jobs, which are built only if there is a file.
  std::vector<std::string> require_usable_inputs(const Defaults& defaults) const;

  // What the user should know about --model, and about the layers that its cases stand for.
  std::vector<std::string> model_notes(const Defaults& defaults) const;

 private:
  using Counts = std::vector<int64_t>;

  // A case is built in these steps, and has no lists of lengths between the first and last.
  // plain_cases takes the first three.
  std::vector<Case> plain_cases(const Defaults& defaults) const;
  Case shared_fields() const;
  std::vector<Case> every_combination(const Case& shared, const Defaults& defaults) const;
  void set_dependent_fields(Case& c, std::optional<int64_t> most_queries) const;
  std::vector<Case> with_model(std::vector<Case> plain, const Defaults& defaults) const;
  void settle_for_algorithm(Case& c) const;
  Case with_lists(Case c) const;

  Counts sizes(std::string_view flag, TensorId tensor, int64_t Shape::* axis,
               Counts otherwise) const;
  Counts batch_sizes(const Case& shared) const;
  Counts seq_lens(const Case& shared, const Defaults& defaults) const;
  Counts rank_counts(const Case& shared, const Defaults& defaults) const;
  bool is_added_baseline(const Case& c) const;

  void open_inputs();
  void open_model();
  ModelCases model_for(const std::vector<Case>& plain, const Defaults& defaults) const;

  Options options_;
  std::vector<std::string> impls_;
  std::optional<InputFile> file_;
  std::optional<ModelCases> model_;
  std::vector<std::string> capture_notes_;
};

// The jobs of all the sets of a suite. This refuses more than a run may have.
std::vector<LazyJob> lazy_jobs_of(std::span<const JobSet> sets, const Defaults& defaults);

std::vector<Job> build_jobs(const std::vector<LazyJob>& lazy_jobs);

}  // namespace ringbench
