// These functions pick results out of a report, and give the words by which summaries and reports
// refer to them.
#pragma once

#include <functional>

#include "tool/problem/advice/advice.hpp"
#include "tool/problem/result_file.hpp"
#include "tool/report/case_labels.hpp"

namespace ringbench {

using Results = std::vector<const Result*>;
using SavedResults = std::vector<SavedResult>;

Results results_where(const Report& report, const std::function<bool(const Result&)>& wanted);

CaseLabels labels_of(const Report& report);
CaseLabels labels_of(const Results& results);
CaseLabels labels_of(const SavedResults& results);

bool has_planted_fault(const Result& result);

// The result must be a user's function's. It goes by the status, as the exit code does.
Outcome outcome_of(const Result& result);

// If `check` judged the tensors, another implementation computed them and no algorithm of ours ran.
bool came_from_check(const SavedResult& saved);

// The case's algorithm, or "checked tensors" if the result came from `check`.
std::string algorithm_label(const SavedResult& saved);

// The case's name among the others, and whether it was rehearsed or had a fault planted.
std::string result_name(const SavedResult& saved, const CaseLabels& labels);

// Why a result did not go as it should.
std::string what_went_wrong(const Result& result);

// Makes a caption of the parts that are not empty, with a middle dot between them.
std::string join_with_dots(std::vector<std::string> parts);

// "ring on 4 ranks"
std::string algorithm_on_ranks(const Case& c);
std::string algorithm_on_ranks(const Candidate& candidate);

// "groups of 4". It is empty for every algorithm but hybrid.
std::string ulysses_groups_text(int64_t ulysses_size);

// "4 GPUs"
std::string gpus_text(const Recommendation& recommendation);

// "32:8 heads of 128, 32 layers"
std::string model_shape_text(const Model& model);

bool is_best(const Candidate& candidate, const Advice& advice);

// One of the rates that `doctor` measures, with its name and unit.
struct NamedRate {
  const char* name;
  const char* unit;
  Profile::Rate rate;
};

std::vector<NamedRate> named_rates(const Profile& profile);

}  // namespace ringbench
