// Words and figures for results that were read from files.
#pragma once

#include "tool/plan/foreign_case.hpp"
#include "tool/problem/result_file.hpp"
#include "tool/report/case_labels.hpp"

namespace ringbench {

using SavedResults = std::vector<SavedResult>;

CaseLabels labels_for(const SavedResults& entries);

// CaseLabels::name, with any planted fault.
std::string entry_name(const SavedResult& saved, const CaseLabels& labels);

// Whether `check` judged it, in which case no algorithm of ours ran.
bool was_checked(const SavedResult& saved);

// Why a result did not go as it should.
std::string trouble_with(const Result& result);

// The largest error over the patterns: of a row for the output and gradients, absolute for the LSE.
enum class Quantity { output, gradients, lse };
std::optional<double> largest_error(const Result& result, Quantity quantity);
std::optional<double> largest_share_of_bound(const Result& result);

// Empty for a figure that is unset.
std::string time_text(std::optional<double> milliseconds);
std::string percent_text(std::optional<double> share);
std::string error_text(std::optional<double> error);
std::string rate_text(double rate);

// Results that belong on one chart.
struct Cohort {
  std::string label;  // what tells it from the others; empty if there are none
  SavedResults entries;
};

// Files from one machine and kernel are merged, until one of them repeats a case.
std::vector<Cohort> cohorts_of(const SavedResults& entries);

// The parts that are not empty, with a dot between them.
std::string dotted(std::vector<std::string> parts);

}  // namespace ringbench
