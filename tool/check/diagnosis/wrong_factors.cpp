// These hypotheses say that the numbers are right but for a factor, on all rows or on some.
#include <cmath>
#include <numbers>

#include "reference/vectors.hpp"
#include "tool/base/text.hpp"
#include "tool/check/diagnosis/hypothesis.hpp"
#include "tool/check/number_words.hpp"
#include "tool/problem/names.hpp"

namespace ringbench {
namespace {

using RowTest = std::function<bool(const RowId&)>;

// The sums of a least-squares fit of the errors as a multiple of the reference's rows.
struct FactorSums {
  double products = 0;
  double squares = 0;
  int64_t elements = 0;

  void add(const FactorSums& more) {
    products += more.products;
    squares += more.squares;
    elements += more.elements;
  }
  double slope() const { return products / squares; }
  double gain() const { return squares > 0 ? products * products / squares : 0; }
};

// Names the numbers of the case that the factor equals.
std::string factor_remark(double factor, const FailedTensor& failed) {
  const Case& c = failed.c();
  std::vector<std::pair<double, std::string_view>> known = {
      {c.ranks, "multiplied by the rank count"},
      {1.0 / c.ranks, "divided by the rank count"},
      {c.scale, "multiplied by the scale once too often"},
      {1 / c.scale, "divided by the scale, or computed without it"}};
  if (is_per_key(failed.tensor)) {
    known.emplace_back(c.group(), "multiplied by the query heads of a group");
    known.emplace_back(1.0 / c.group(),
                       "divided by the query heads of a group: averaged, not summed");
  }
  std::vector<std::string_view> remarks;
  for (const auto& [value, words] : known) {
    if (value != 1 && std::abs(factor / value - 1) < 3e-3) remarks.push_back(words);
  }
  if (remarks.empty()) return "";
  return text(" ({})", join(remarks, "; or "));
}

// Finds the rows on which one factor explains the most.
class FactorSearch {
 public:
  explicit FactorSearch(const FailedTensor& failed)
      : failed_(failed), rows_(failed.sampled_rows()) {
    for (size_t i = 0; i < rows_.size(); ++i) {
      const ExpectedRow& row = failed.expected_rows()[i];
      FactorSums& sums = sums_.emplace_back();
      if (row.bound == 0 || !std::isfinite(row_error(failed.actual(i), row))) continue;
      for (size_t d = 0; d < row.value.size(); ++d) {
        sums.products +=
            (failed.actual(i)[d] - row.value[d]) / row.bound * (row.value[d] / row.bound);
        sums.squares += reference::square(row.value[d] / row.bound);
      }
      sums.elements = std::ssize(row.value);
    }
  }

  void try_all_rows() {
    consider([](const RowId&) { return true; }, "");
  }

  // Takes the groups whose own factor is nearer to that of the worst row's group than to 1.
  void try_groups(const std::function<int64_t(const RowId&)>& group_of,
                  const std::function<std::string(const std::set<int64_t>&)>& describe) {
    std::map<int64_t, FactorSums> groups;
    for (size_t i = 0; i < rows_.size(); ++i) groups[group_of(rows_[i])].add(sums_[i]);
    const double slope = groups.at(group_of(failed_.worst_row())).slope();
    std::set<int64_t> chosen;
    for (const auto& [group, sums] : groups) {
      if (sums.slope() / slope > 0.5) chosen.insert(group);
    }
    if (chosen.empty()) return;
    consider([group_of, chosen](const RowId& row) { return chosen.contains(group_of(row)); },
             " on " + describe(chosen));
  }

  void try_wrong_rows() {
    if (failed_.result.tensors.at(failed_.tensor).shared_error) return;
    // The worst few rows of any noisy result may happen to be too long or too short.
    const std::vector<RowId>& wrong = failed_.result.tensors.at(failed_.tensor).wrong;
    constexpr size_t kManyRows = 16;
    if (wrong.size() < kManyRows && std::abs(sums_[failed_.wrong_rows.front()].slope()) < 0.25)
      return;
    consider([rows = std::set(wrong.begin(), wrong.end())](
                 const RowId& row) { return rows.contains(row); },
             " in those rows");
  }

  HypothesisGroups finish() const {
    if (!best_test_) return {};
    double factor = 1 + best_.slope();
    if (std::abs(factor) < 1e-9) factor = 0;
    std::string description = text("the reference times a constant factor of {:.4g}{}{}", factor,
                                   factor_remark(factor, failed_), best_place_);
    if (factor == 0) description = "the reference with zeros" + best_place_;
    auto recompute = [&failed = failed_, applies = best_test_, factor](const Sample& sample,
                                                                       const Splits&) {
      const std::vector<RowId>& ids = sample.rows_of(failed.tensor);
      std::vector<ExpectedRow> rows = true_rows(failed.result, failed.tensor, ids);
      for (size_t i = 0; i < ids.size(); ++i) {
        if (applies(ids[i])) add_scaled(rows[i], factor, std::exchange(rows[i], {}));
      }
      return Expected{{failed.tensor, std::move(rows)}};
    };
    return {{Hypothesis{.description = std::move(description), .recompute = std::move(recompute)}}};
  }

 private:
  // A later choice of rows must be clearly better than an earlier one, which is the simpler.
  void consider(RowTest applies, std::string place) {
    constexpr int64_t kFewestElements = 4;  // Fewer would fit some factor by chance.
    FactorSums sums;
    for (size_t i = 0; i < rows_.size(); ++i) {
      if (applies(rows_[i])) sums.add(sums_[i]);
    }
    if (sums.elements < kFewestElements || !(sums.gain() > 1.002 * best_.gain())) return;
    best_ = sums;
    best_test_ = std::move(applies);
    best_place_ = std::move(place);
  }

  const FailedTensor& failed_;
  const std::vector<RowId>& rows_;
  std::vector<FactorSums> sums_;
  FactorSums best_;
  RowTest best_test_;
  std::string best_place_;
};

Hypothesis lse_in_base_2(const FailedTensor& failed) {
  const auto reread = [read = failed.reader(TensorId::lse)](TensorId tensor) -> RowFinder {
    if (tensor != TensorId::lse) return {};
    return [read](const RowId& row, std::span<float> values) {
      read(row, values);
      values[0] = static_cast<float>(values[0] / std::numbers::log2e);
      return true;
    };
  };
  return {.description = "the LSE in base 2; multiply it by ln 2", .reread = reread};
}

}  // namespace

HypothesisGroups wrong_factors(const FailedTensor& failed) {
  FactorSearch search(failed);
  search.try_all_rows();
  if (is_per_head(failed.tensor)) return search.finish();
  for (const Sharding& sharding : failed.shardings) {
    const TokenOwners& owners = sharding.of(failed.tensor);
    search.try_groups(
        [&owners](const RowId& row) { return owners.owner(row.token); },
        [&](const std::set<int64_t>& ranks) {
          std::string words = text("{} ({})", numbers_text("rank", ranks), sharding.label());
          if (ranks.size() == 1)
            words += ", which holds " + tokens_text(owners, static_cast<int>(*ranks.begin()));
          return words;
        });
  }
  search.try_groups(&RowId::head, std::bind_front(numbers_text, "head"));
  search.try_groups(&RowId::batch, std::bind_front(numbers_text, "batch row"));
  search.try_wrong_rows();
  HypothesisGroups groups = search.finish();
  if (failed.tensor == TensorId::lse) groups.insert(groups.begin(), {lse_in_base_2(failed)});
  return groups;
}

}  // namespace ringbench
