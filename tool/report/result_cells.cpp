#include "tool/report/result_cells.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "tool/base/text.hpp"
#include "tool/formats/results/case_key.hpp"
#include "tool/problem/names.hpp"

namespace ringbench {
namespace {

// A cohort while it is gathered.
struct Lot {
  std::string machine, kernel;
  std::set<std::string> cases;
  std::vector<std::string> files;
  SavedResults entries;
};

std::vector<Lot> lots_by_file(const SavedResults& entries) {
  std::vector<Lot> lots;
  for (const SavedResult& saved : entries) {
    if (lots.empty() || lots.back().entries.back().source != saved.source) {
      lots.push_back({.machine = machine_name(saved.context()),
                      .kernel = kernel_name(saved.result->placement),
                      .files = {saved.source->name}});
    }
    lots.back().cases.insert(case_key(saved.c()));
    lots.back().entries.push_back(saved);
  }
  return lots;
}

bool alike(const Lot& a, const Lot& b) { return a.machine == b.machine && a.kernel == b.kernel; }

std::string label_of(const Lot& lot, const std::vector<Lot>& all) {
  const auto differs = [&](std::string Lot::* word) {
    return std::ranges::count(all, lot.*word, word) < std::ssize(all) ? lot.*word : "";
  };
  const auto twins =
      std::ranges::count_if(all, [&](const Lot& other) { return alike(lot, other); });
  return dotted({differs(&Lot::machine), differs(&Lot::kernel), twins > 1 ? join(lot.files) : ""});
}

}  // namespace

CaseLabels labels_for(const SavedResults& entries) {
  std::vector<const Case*> cases;
  cases.reserve(entries.size());
  for (const SavedResult& saved : entries) cases.push_back(&saved.c());
  return CaseLabels(cases);
}

std::string entry_name(const SavedResult& saved, const CaseLabels& labels) {
  const std::string& fault = saved.result->job.checking.fault;
  const std::string name = labels.name(saved.c());
  if (was_checked(saved)) return "checked tensors" + name.substr(saved.c().algorithm.size());
  if (saved.result->placement.rehearsed) return name + ", rehearsed";
  return fault.empty() ? name : text("{}, with {} planted", name, fault);
}

bool was_checked(const SavedResult& saved) { return saved.source->report.command == "check"; }

std::string trouble_with(const Result& result) {
  if (result.status == Status::pass) return "the planted fault went unseen";
  const std::string reason = result.reason.empty() ? "no reason is recorded" : result.reason;
  return result.status == Status::skipped ? "skipped: " + reason : reason;
}

std::optional<double> largest_error(const Result& result, Quantity quantity) {
  std::optional<double> most;
  for (const Check& check : result.checks) {
    const bool lse = check.tensor == TensorId::lse;
    const bool wanted = quantity == Quantity::lse      ? lse
                        : quantity == Quantity::output ? check.tensor == TensorId::out
                                                       : is_gradient(check.tensor);
    if (wanted) most = std::max(most.value_or(0), lse ? check.max_abs_error : check.max_row_error);
  }
  return most;
}

std::optional<double> largest_share_of_bound(const Result& result) {
  if (result.checks.empty()) return {};
  return std::ranges::max(result.checks, {}, &Check::share_of_bound).share_of_bound;
}

std::string time_text(std::optional<double> milliseconds) {
  return milliseconds ? duration_text(*milliseconds / 1e3) : "";
}

std::string percent_text(std::optional<double> share) {
  if (!share) return "";
  if (!std::isfinite(*share)) return "not finite";
  return *share < 100 ? text("{:.0f}%", 100 * *share) : text("{:.3g}x", *share);
}

std::string error_text(std::optional<double> error) {
  return !error ? "" : std::isfinite(*error) ? text("{:.1e}", *error) : "not finite";
}

std::string rate_text(double rate) {
  return rate >= 99.95 && rate < 1e9 ? grouped(std::llround(rate)) : text("{:#.3g}", rate);
}

std::vector<Cohort> cohorts_of(const SavedResults& entries) {
  std::vector<Lot> lots;
  for (Lot& file : lots_by_file(entries)) {
    const auto home = std::ranges::find_if(lots, [&](const Lot& lot) {
      const auto repeated = [&](const std::string& key) { return lot.cases.contains(key); };
      return alike(lot, file) && std::ranges::none_of(file.cases, repeated);
    });
    if (home == lots.end()) {
      lots.push_back(std::move(file));
      continue;
    }
    home->cases.merge(file.cases);
    home->files.push_back(file.files.front());
    home->entries.insert(home->entries.end(), file.entries.begin(), file.entries.end());
  }
  std::vector<Cohort> cohorts;
  cohorts.reserve(lots.size());
  for (const Lot& lot : lots) cohorts.push_back({label_of(lot, lots), lot.entries});
  return cohorts;
}

std::string dotted(std::vector<std::string> parts) {
  std::erase(parts, "");
  return join(parts, " \u00b7 ");
}

}  // namespace ringbench
