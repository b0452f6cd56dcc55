// These hypotheses say that the numbers are right, but in the wrong place. Each undoes its
// mistake while it reads the files.
#include "tool/base/text.hpp"
#include "tool/check/diagnosis/hypothesis.hpp"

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

void add_swapped_outputs(HypothesisGroups& groups, const FailedTensor& failed) {
  const TensorId one = failed.tensor;
  for (const auto& output : failed.input().outputs) {
    const TensorId other = output.first;
    if (other == one || !same_shape(shape_of(failed.c(), one), shape_of(failed.c(), other)))
      continue;
    add_rereading(groups,
                  text("the reference with {} and {} swapped", name_of(one), name_of(other)),
                  [&failed, one, other](TensorId tensor) {
                    if (tensor == one) return rows_in_place(failed.reader(other));
                    if (tensor == other) return rows_in_place(failed.reader(one));
                    return RowFinder();
                  });
  }
}

// dK and dV travel together, and one of them ends up with both.
void add_summed_gradients(HypothesisGroups& groups, const FailedTensor& failed) {
  if (!is_per_key(failed.tensor) || failed.c().head_dim != failed.c().value_dim) return;
  auto recompute = [&failed](const Sample& sample, const Splits&) {
    std::vector<ExpectedRow> sums = true_rows(failed.result, TensorId::dk, sample.keys);
    const std::vector<ExpectedRow> dv = true_rows(failed.result, TensorId::dv, sample.keys);
    for (size_t i = 0; i < sums.size(); ++i) add_scaled(sums[i], 1, dv[i]);
    return Expected{{failed.tensor, std::move(sums)}};
  };
  groups.push_back({Hypothesis{.description = "dK + dV, as when both are added into one buffer",
                               .recompute = std::move(recompute)}});
}

// Says in which token's row the files hold a token of a tensor, if in any.
using TokenPlace = std::function<std::optional<int64_t>(TensorId, int64_t token)>;

void add_moved_tokens(HypothesisGroups& groups, const FailedTensor& failed, std::string description,
                      const TokenPlace& place) {
  const auto reread = [&failed, place](TensorId tensor) {
    if (is_per_head(tensor)) return RowFinder();
    return rows_moved(failed.reader(tensor), [tensor, place](RowId row) -> std::optional<RowId> {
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
    if (failed.input().outputs.at(tensor).parts.size() == 1) return gathered;
    // The ranks' files have been put in order as the input's own sharding says.
    return failed.input().sharding->of(tensor).token_at(gathered);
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

void add_heads_on_wrong_ranks(HypothesisGroups& groups, const FailedTensor& failed) {
  const Sharding& sharding = *failed.input().sharding;
  const int ranks = sharding.ranks();
  for (int shift = 1; shift < ranks; ++shift) {
    const RowPlace place = [&sharding, shift, ranks](RowId row) -> std::optional<RowId> {
      const int owner = sharding.owner_of_head(row.head);
      const Heads& there = sharding.heads[(owner + shift) % ranks];
      row.head += there.first - sharding.heads[owner].first;
      if (row.head >= there.last) return {};
      return row;
    };
    add_rereading(
        groups,
        text("the reference with the heads on the wrong ranks: rank r's are on rank r{:+} ({})",
             shift > ranks / 2 ? shift - ranks : shift, sharding.label()),
        [&failed, place](TensorId tensor) { return rows_moved(failed.reader(tensor), place); });
  }
}

// A reshape was used where a transpose was needed, in either direction.
void add_reshapes(HypothesisGroups& groups, const FailedTensor& failed) {
  const Shape shape = shape_of(failed.c(), failed.tensor);
  const auto add = [&](const RowPlace& place) {
    add_for_one_tensor(groups, failed,
                       "the reference with heads and tokens reshaped, not transposed",
                       rows_moved(failed.reader(failed.tensor), place));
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
  add_swapped_outputs(groups, failed);
  add_summed_gradients(groups, failed);
  // Moving rows spoils many. If few are wrong, it could fit only because many rows are alike.
  const auto sized = std::ranges::count_if(failed.expected_rows(),
                                           [](const ExpectedRow& row) { return row.size > 0; });
  if (10 * std::ssize(failed.wrong_rows) < sized) return groups;
  for (const Sharding& sharding : failed.orders) add_shard_order(groups, failed, sharding);
  for (const Sharding& sharding : failed.shardings) add_wrong_ranks(groups, failed, sharding);
  if (failed.input().splits_heads()) add_heads_on_wrong_ranks(groups, failed);
  add_reshapes(groups, failed);
  return groups;
}

}  // namespace ringbench
