// These hypotheses say that blocks or heads were computed rightly, but put together wrongly. No
// mask describes that, so they are built from parts of the reference.
#include <cmath>

#include "reference/vectors.hpp"
#include "tool/base/text.hpp"
#include "tool/check/hypothesis.hpp"

namespace ringbench {
namespace {

// Whether a mean over blocks counts those of which the query sees nothing.
enum class EmptyBlocks { skipped, counted };

// Which output a block's backward pass takes delta = dout . out from.
enum class DeltaFrom { merged_output, block_output };

// Whether a query contributes to a key's gradients.
using Contributes = std::function<bool(const RowId& query, const RowId& key)>;

using QueryList = std::vector<const reference::Query*>;

// Adds a multiple of `term` to `sum`. Their sizes and bounds add too.
void add_scaled(ExpectedRow& sum, double factor, const ExpectedRow& term) {
  reference::add(sum.value, factor, term.value);
  sum.size += std::abs(factor) * term.size;
  sum.bound += std::abs(factor) * term.bound;
}

ExpectedRow zero_row(int64_t dim) { return {.value = std::vector<double>(dim)}; }

// Computes what each of these mistakes would give.
class WrongAssembler {
 public:
  explicit WrongAssembler(const FailedTensor& failed)
      : input_(failed.input),
        c_(input_.c()),
        parallel_(failed.parallel),
        whole_(reference_attention(c_, input_.inputs, parallel_)) {}

  // Sums dK and dV over only some of the queries.
  Expected partial_sums(const Sample& sample, const Contributes& contributes) {
    Expected expected = room_for_key_gradients(sample);
    for (const auto& [group, members] : key_groups(sample)) {
      const ReferenceRows& merged = queries_of(group);
      for (const size_t i : members) {
        QueryList queries;
        for (const reference::Query& query : merged.queries) {
          if (contributes(from_reference(query.row), sample.keys[i])) queries.push_back(&query);
        }
        set_key_gradients(expected, sample, i, queries, merged.key_noise);
      }
    }
    return expected;
  }

  // Takes the plain mean of the blocks' outputs.
  Expected unweighted_merge(const Sample& sample, const Sharding& sharding, EmptyBlocks empty) {
    std::vector<ExpectedRow> means(sample.queries.size(), zero_row(c_.value_dim));
    std::vector<int> counts(means.size());
    for (int rank = 0; rank < sharding.ranks(); ++rank) {
      const ReferenceRows part = run(block(sharding, rank), sample.queries);
      for (size_t i = 0; i < means.size(); ++i) {
        if (empty == EmptyBlocks::skipped && part.queries[i].keys_seen == 0) continue;
        const double weight = 1.0 / ++counts[i];
        ExpectedRow mean = zero_row(c_.value_dim);
        add_scaled(mean, 1 - weight, means[i]);
        add_scaled(mean, weight, expected_row(c_.dtype, part.queries[i].out, part.query_noise[i]));
        means[i] = std::move(mean);
      }
    }
    return {{TensorId::out, means}};
  }

  // Each block's backward pass divides by its own LSE.
  Expected block_lse(const Sample& sample, const Sharding& sharding, DeltaFrom delta) {
    Expected expected = room_for_key_gradients(sample);
    for (const auto& [group, members] : key_groups(sample)) {
      const ReferenceRows& merged = queries_of(group);
      std::map<int, std::vector<size_t>> members_by_rank;
      for (const size_t i : members)
        members_by_rank[sharding.keys.owner(sample.keys[i].token)].push_back(i);
      for (const auto& [rank, held] : members_by_rank) {
        ReferenceRows part = run(block(sharding, rank), nonzero_dout_rows_of(group));
        QueryList queries;
        for (size_t n = 0; n < part.queries.size(); ++n) {
          if (delta == DeltaFrom::merged_output) part.queries[n].delta = merged.queries[n].delta;
          queries.push_back(&part.queries[n]);
        }
        for (const size_t i : held)
          set_key_gradients(expected, sample, i, queries, merged.key_noise);
      }
    }
    expected[TensorId::dq] = block_lse_dq(sample.queries, sharding, delta);
    return expected;
  }

 private:
  ReferenceRows run(const reference::Attention& attention,
                    const std::vector<RowId>& queries) const {
    return run_reference(c_, attention, queries, {}, parallel_);
  }

  // This is attention to one rank's keys alone.
  reference::Attention block(const Sharding& sharding, int rank) const {
    reference::Attention attention = whole_;
    attention.times_counted = [&sharding, &mask = input_.plan.visibility, rank](
                                  const reference::Row& query, int64_t key) {
      return sharding.keys.owner(key) == rank && sees(mask, query.batch, query.token, key);
    };
    return attention;
  }

  // This is attention with the keys for values, so its output is the weighted mean of the keys.
  static reference::Attention mean_of_keys(reference::Attention attention) {
    attention.v = attention.k;
    attention.value_dim = attention.head_dim;
    attention.dout = nullptr;
    return attention;
  }

  std::vector<ExpectedRow> block_lse_dq(const std::vector<RowId>& queries, const Sharding& sharding,
                                        DeltaFrom delta) const {
    std::vector<ExpectedRow> dq(queries.size(), zero_row(c_.head_dim));
    ReferenceRows merged;
    if (delta == DeltaFrom::merged_output) merged = run(whole_, queries);
    for (int rank = 0; rank < sharding.ranks(); ++rank) {
      const reference::Attention attention = block(sharding, rank);
      const ReferenceRows part = run(attention, queries);
      for (size_t i = 0; i < dq.size(); ++i)
        add_scaled(dq[i], 1, expected_row(c_.dtype, part.queries[i].dq, part.query_noise[i]));
      if (delta == DeltaFrom::block_output) continue;
      // A change in delta moves dQ along the weighted mean of the keys.
      const ReferenceRows means = run(mean_of_keys(attention), queries);
      for (size_t i = 0; i < dq.size(); ++i) {
        const double change = c_.scale * (part.queries[i].delta - merged.queries[i].delta);
        add_scaled(dq[i], change,
                   expected_row(c_.dtype, means.queries[i].out, part.query_noise[i]));
      }
    }
    return dq;
  }

  // Gives the indices of the sample's keys in each group.
  static std::map<HeadGroup, std::vector<size_t>> key_groups(const Sample& sample) {
    std::map<HeadGroup, std::vector<size_t>> groups;
    for (size_t i = 0; i < sample.keys.size(); ++i)
      groups[{.batch = sample.keys[i].batch, .kv_head = sample.keys[i].head}].push_back(i);
    return groups;
  }

  std::vector<RowId> nonzero_dout_rows_of(const HeadGroup& group) const {
    std::vector<RowId> rows = input_.nonzero_dout_rows;
    std::erase_if(rows, [&](const RowId& row) {
      return row.batch != group.batch || row.head / c_.group() != group.kv_head;
    });
    return rows;
  }

  // Computing a group's queries takes quadratic time, and one hypothesis after another asks for
  // those of the worst row. So the last group's are kept.
  const ReferenceRows& queries_of(const HeadGroup& group) {
    if (last_group_ != group) last_queries_ = run(whole_, nonzero_dout_rows_of(group));
    last_group_ = group;
    return last_queries_;
  }

  static Expected room_for_key_gradients(const Sample& sample) {
    const std::vector<ExpectedRow> rows(sample.keys.size());
    return {{TensorId::dk, rows}, {TensorId::dv, rows}};
  }

  // Sums the gradients of the sample's i-th key over `queries`.
  void set_key_gradients(Expected& expected, const Sample& sample, size_t i,
                         const QueryList& queries, double noise) const {
    const reference::Key key =
        reference::key_gradients(whole_, to_reference(sample.keys[i]), queries);
    expected.at(TensorId::dk)[i] = expected_row(c_.dtype, key.dk, noise);
    expected.at(TensorId::dv)[i] = expected_row(c_.dtype, key.dv, noise);
  }

  const CheckInput& input_;
  const Case& c_;
  ParallelFor& parallel_;
  reference::Attention whole_;
  std::optional<HeadGroup> last_group_;
  ReferenceRows last_queries_;
};

// Collects the hypotheses, which share one assembler.
class AssemblyMistakes {
 public:
  explicit AssemblyMistakes(const FailedTensor& failed)
      : assembler_(std::make_shared<WrongAssembler>(failed)) {}

  HypothesisGroups finish() { return std::move(groups_); }

  void add_unsummed_groups(int64_t group) {
    if (group == 1) return;
    const auto add_one_head = [&](std::string_view which, int64_t member) {
      add_partial_sums(
          text("the gradient from only the {} query head of each group: groups are not summed",
               which),
          [group, member](const RowId& query, const RowId&) {
            return query.head % group == member;
          });
    };
    add_one_head("first", 0);
    add_one_head("last", group - 1);
  }

  void add_missed_hops(const Sharding& sharding) {
    const int last_step = sharding.ranks() - 1;
    for (int step = last_step; step >= 0; --step) {
      std::string description =
          text("the gradient without the part that rank r+{} adds to rank r's keys", step);
      if (step == last_step) description += ": the last hop is missed";
      add_partial_sums(text("{} ({})", description, sharding.label()),
                       [&sharding, step](const RowId& query, const RowId& key) {
                         return sharding.step(query.token, key.token) != step;
                       });
    }
    add_partial_sums(
        text("the gradient from each rank's own queries alone: the others' never return ({})",
             sharding.label()),
        [&sharding](const RowId& query, const RowId& key) {
          return sharding.step(query.token, key.token) == 0;
        });
  }

  void add_unweighted_merges(const Sharding& sharding) {
    for (const EmptyBlocks empty : {EmptyBlocks::skipped, EmptyBlocks::counted}) {
      add(text("blocks that are averaged, not weighted by their LSE ({})", sharding.label()),
          [assembler = assembler_, &sharding, empty](const Sample& sample) {
            return assembler->unweighted_merge(sample, sharding, empty);
          });
    }
  }

  void add_block_lses(const Sharding& sharding) {
    const auto add_variant = [&](std::string_view own, DeltaFrom delta) {
      add(text("a backward pass that uses each block's own {}, not the merged one ({})", own,
               sharding.label()),
          [assembler = assembler_, &sharding, delta](const Sample& sample) {
            return assembler->block_lse(sample, sharding, delta);
          });
    };
    add_variant("LSE", DeltaFrom::merged_output);
    add_variant("LSE and output", DeltaFrom::block_output);
  }

 private:
  void add(std::string description, std::function<Expected(const Sample&)> recompute) {
    groups_.push_back(
        {Hypothesis{.description = std::move(description), .recompute = std::move(recompute)}});
  }

  void add_partial_sums(std::string description, Contributes contributes) {
    add(std::move(description),
        [assembler = assembler_, contributes = std::move(contributes)](const Sample& sample) {
          return assembler->partial_sums(sample, contributes);
        });
  }

  std::shared_ptr<WrongAssembler> assembler_;
  HypothesisGroups groups_;
};

}  // namespace

HypothesisGroups assembly_mistakes(const FailedTensor& failed) {
  AssemblyMistakes mistakes(failed);
  if (is_per_key(failed.tensor)) {
    mistakes.add_unsummed_groups(failed.input.c().group());
    for (const Sharding& sharding : failed.shardings) mistakes.add_missed_hops(sharding);
  }
  for (const Sharding& sharding : failed.shardings) {
    if (failed.tensor == TensorId::out) mistakes.add_unweighted_merges(sharding);
    if (is_gradient(failed.tensor)) mistakes.add_block_lses(sharding);
  }
  return mistakes.finish();
}

}  // namespace ringbench
