// These hypotheses say that the numbers are right, but in the wrong place or the wrong unit. Each
// undoes its mistake while it reads the files.
#include <cmath>
#include <numbers>

#include "tool/base/text.hpp"
#include "tool/check/hypothesis.hpp"

namespace ringbench {
namespace {

void add_rereading(HypothesisGroups& groups, std::string description,
                   std::function<RowFinder(TensorId)> reread) {
  groups.push_back(
      {Hypothesis{.description = std::move(description), .reread = std::move(reread)}});
}

// Adds a hypothesis that is about the failed tensor alone.
void add_for_one_tensor(HypothesisGroups& groups, const FailedTensor& failed,
                        std::string description, const RowFinder& finder) {
  add_rereading(groups, std::move(description), [finder, only = failed.tensor](TensorId tensor) {
    if (tensor != only) return RowFinder();
    return finder;
  });
}

RowFinder rows_divided(RowReader read, double divisor) {
  return [read = std::move(read), divisor](const RowId& row, std::span<float> values) {
    read(row, values);
    for (float& value : values) value = static_cast<float>(value / divisor);
    return true;
  };
}

// Fits the file's values as a multiple of the reference's, by least squares. Each row is weighted
// by the inverse of its bound.
double best_factor(const FailedTensor& failed) {
  const RowReader read = failed.input.file.reader(failed.tensor);
  const std::vector<RowId>& rows = failed.checked_rows();
  double products = 0;
  double squares = 0;
  for (size_t i = 0; i < rows.size(); ++i) {
    const ExpectedRow& row = failed.expected_rows()[i];
    if (row.bound == 0 || !std::isfinite(row.value[0])) continue;
    std::vector<float> actual(row.value.size());
    read(rows[i], actual);
    for (size_t d = 0; d < actual.size(); ++d) {
      const double weighted = row.value[d] / row.bound;
      products += actual[d] / row.bound * weighted;
      squares += weighted * weighted;
    }
  }
  return products / squares;
}

// Names the number of the case that the factor or its inverse equals, if there is one.
std::string factor_remark(double factor, const Case& c) {
  const std::vector<std::pair<double, std::string_view>> known = {
      {c.ranks, "the rank count"},
      {c.group(), "the query heads of a group"},
      {c.scale, "the scale"}};
  for (const auto& [value, words] : known) {
    if (std::abs(factor / value - 1) < 1e-3) return text(" (multiplied by {})", words);
    if (std::abs(factor * value - 1) < 1e-3) return text(" (divided by {})", words);
  }
  return "";
}

void add_factors(HypothesisGroups& groups, const FailedTensor& failed) {
  const RowReader read = failed.input.file.reader(failed.tensor);
  if (failed.tensor == TensorId::lse) {
    add_for_one_tensor(groups, failed, "the LSE in base 2; multiply it by ln 2",
                       rows_divided(read, std::numbers::log2e));
  }
  const double factor = best_factor(failed);
  if (!std::isnormal(factor)) return;
  // A factor this close to 1 could have been fitted to rounding errors.
  const ExpectedRow& worst = failed.expected_rows()[failed.wrong_rows.front()];
  if (std::abs(factor - 1) * worst.size < worst.bound / 2) return;
  add_for_one_tensor(groups, failed,
                     text("the reference times a constant factor of {:.4g}{}", factor,
                          factor_remark(factor, failed.input.c())),
                     rows_divided(read, factor));
}

void add_swapped_outputs(HypothesisGroups& groups, const FailedTensor& failed) {
  const InputFile& file = failed.input.file;
  const TensorId one = failed.tensor;
  for (const TensorId other : failed.input.outputs) {
    if (other == one || !same_shape(file.shape(one), file.shape(other))) continue;
    add_rereading(groups,
                  text("the reference with {} and {} swapped", name_of(one), name_of(other)),
                  [&file, one, other](TensorId tensor) {
                    if (tensor == one) return rows_in_place(file.reader(other));
                    if (tensor == other) return rows_in_place(file.reader(one));
                    return RowFinder();
                  });
  }
}

// Says in which token's row the files hold a token of a tensor, if in any.
using TokenPlace = std::function<std::optional<int64_t>(TensorId, int64_t token)>;

void add_moved_tokens(HypothesisGroups& groups, const FailedTensor& failed, std::string description,
                      const TokenPlace& place) {
  const auto reread = [&file = failed.input.file, place](TensorId tensor) {
    return rows_moved(file.reader(tensor), [tensor, place](RowId row) -> std::optional<RowId> {
      const std::optional<int64_t> token = place(tensor, row.token);
      if (!token) return {};
      return RowId{row.batch, *token, row.head};
    });
  };
  add_rereading(groups, std::move(description), reread);
}

void add_shard_order(HypothesisGroups& groups, const FailedTensor& failed,
                     const Sharding& sharding) {
  const auto place = [&failed, &sharding](TensorId tensor, int64_t token) {
    const int64_t gathered = sharding.of(tensor).place_of(token);
    if (!failed.input.file.tensors().is_sharded(tensor)) return gathered;
    // The ranks' files have been put in order as the case's own sharding says, which is the first.
    return failed.shardings.front().of(tensor).token_at(gathered);
  };
  add_moved_tokens(
      groups, failed,
      text("the reference with rows still in {} order over {}; put them back in token order",
           sharding.name, counted(sharding.ranks(), "rank")),
      place);
}

void add_wrong_ranks(HypothesisGroups& groups, const FailedTensor& failed,
                     const Sharding& sharding) {
  const int ranks = sharding.ranks();
  for (int shift = 1; shift < ranks; ++shift) {
    int shortest_way = shift;
    if (shift > ranks / 2) shortest_way -= ranks;
    std::string description =
        text("the reference with each shard on the wrong rank: rank r's is on rank r{:+} ({})",
             shortest_way, sharding.label());
    if (std::abs(shortest_way) == 1 && is_per_key(failed.tensor))
      description += ", as when the last hop home is missed";
    add_moved_tokens(groups, failed, description,
                     [&sharding, shift](TensorId tensor, int64_t token) {
                       const TokenOwners& owners = sharding.of(tensor);
                       return owners.same_row_on(owners.owner(token) + shift, token);
                     });
  }
}

// A reshape was used where a transpose was needed, in either direction.
void add_reshapes(HypothesisGroups& groups, const FailedTensor& failed) {
  const InputFile& file = failed.input.file;
  const Shape shape = file.shape(failed.tensor);
  const auto add = [&](const RowPlace& place) {
    add_for_one_tensor(groups, failed,
                       "the reference with heads and tokens reshaped, not transposed",
                       rows_moved(file.reader(failed.tensor), place));
  };
  add([shape](RowId row) {
    const int64_t index = row.head * shape.rows + row.token;
    return RowId{row.batch, index / shape.heads, index % shape.heads};
  });
  add([shape](RowId row) {
    const int64_t index = row.token * shape.heads + row.head;
    return RowId{row.batch, index % shape.rows, index / shape.rows};
  });
}

}  // namespace

HypothesisGroups misplacements(const FailedTensor& failed) {
  HypothesisGroups groups;
  add_factors(groups, failed);
  add_swapped_outputs(groups, failed);
  for (const Sharding& sharding : failed.shardings) add_shard_order(groups, failed, sharding);
  for (const Sharding& sharding : failed.shardings) add_wrong_ranks(groups, failed, sharding);
  add_reshapes(groups, failed);
  return groups;
}

}  // namespace ringbench
