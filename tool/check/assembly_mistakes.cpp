#include <cmath>

#include "reference/vectors.hpp"
#include "tool/base/text.hpp"
#include "tool/check/hypothesis.hpp"
#include "tool/verify/run_reference.hpp"

namespace ringbench {
namespace {

// The reference's parts, for putting together wrongly.
class Parts {
 public:
  explicit Parts(const FailedTensor& suspect)
      : input_(suspect.input),
        c_(input_.c()),
        parallel_(suspect.parallel),
        whole_(definition_of(c_, input_.inputs)) {
    whole_.q = reader_of(input_.inputs.at(TensorId::q), parallel_);
    whole_.k = reader_of(input_.inputs.at(TensorId::k), parallel_);
    whole_.v = reader_of(input_.inputs.at(TensorId::v), parallel_);
    if (c_.backward) whole_.dout = reader_of(input_.inputs.at(TensorId::dout), parallel_);
  }

  // dK and dV from only some of the queries.
  Expected partial_sums(const Sample& sample,
                        const std::function<bool(const RowId& query, const RowId& key)>& counts) {
    return by_group(sample,
                    [&](const std::vector<RowId>& keys, const Exact& group, const auto& emit) {
                      for (size_t i = 0; i < keys.size(); ++i) {
                        std::vector<const reference::Query*> queries;
                        for (const reference::Query& query : group.queries) {
                          if (counts({query.row.batch, query.row.token, query.row.head}, keys[i]))
                            queries.push_back(&query);
                        }
                        emit(i, queries);
                      }
                    });
  }

  // The mean of the blocks' outputs, over all blocks or over those that the query sees.
  Expected unweighted_merge(const Sample& sample, const Sharding& s, bool empty_blocks_count) {
    std::vector<ExpectedRow> rows(sample.queries.size(), {std::vector<double>(c_.value_dim)});
    std::vector<int> counts(rows.size());
    for (int rank = 0; rank < s.ranks(); ++rank) {
      const Exact part = solve(c_, block(s, rank), sample.queries, {}, parallel_);
      for (size_t i = 0; i < rows.size(); ++i) {
        if (!empty_blocks_count && part.queries[i].keys_seen == 0) continue;
        const double weight = 1.0 / ++counts[i];
        rows[i] = blend(rows[i], 1 - weight,
                        expected_row(c_.dtype, part.queries[i].out, part.query_noise[i]), weight);
      }
    }
    return {{TensorId::out, rows}};
  }

  // Each block's backward pass divides by its own LSE, with its own output or with the merged one.
  Expected block_lse(const Sample& sample, const Sharding& s, bool own_output) {
    Expected expected =
        by_group(sample, [&](const std::vector<RowId>& keys, const Exact& group, const auto& emit) {
          for (int rank = 0; rank < s.ranks(); ++rank) {
            const auto held = [&](const RowId& key) { return s.keys.owner(key.token) == rank; };
            if (std::ranges::none_of(keys, held)) continue;
            Exact part = solve(c_, block(s, rank), pulling_in(keys.front()), {}, parallel_);
            std::vector<const reference::Query*> queries;
            for (size_t i = 0; i < part.queries.size(); ++i) {
              if (!own_output) part.queries[i].delta = group.queries[i].delta;
              queries.push_back(&part.queries[i]);
            }
            for (size_t i = 0; i < keys.size(); ++i) {
              if (held(keys[i])) emit(i, queries);
            }
          }
        });
    expected[TensorId::dq] = block_lse_dq(sample.queries, s, own_output);
    return expected;
  }

 private:
  static ExpectedRow blend(const ExpectedRow& a, double of_a, const ExpectedRow& b, double of_b) {
    ExpectedRow sum{std::vector<double>(a.value.size()),
                    std::abs(of_a) * a.size + std::abs(of_b) * b.size,
                    std::abs(of_a) * a.bound + std::abs(of_b) * b.bound};
    reference::add(sum.value, of_a, a.value);
    reference::add(sum.value, of_b, b.value);
    return sum;
  }

  // Attention to one rank's keys alone.
  reference::Attention block(const Sharding& s, int rank) const {
    reference::Attention attention = whole_;
    attention.times_counted = [&s, &mask = input_.plan.visibility, rank](
                                  const reference::Row& query, int64_t key) {
      return s.keys.owner(key) == rank && sees(mask, query.batch, query.token, key);
    };
    return attention;
  }

  // A change in delta = dout . out moves dQ along the weighted mean of the keys, which is attention
  // with the keys for values.
  std::vector<ExpectedRow> block_lse_dq(const std::vector<RowId>& queries, const Sharding& s,
                                        bool own_output) {
    std::vector<ExpectedRow> rows(queries.size(), {std::vector<double>(c_.head_dim)});
    const Exact merged = own_output ? Exact() : solve(c_, whole_, queries, {}, parallel_);
    for (int rank = 0; rank < s.ranks(); ++rank) {
      reference::Attention attention = block(s, rank);
      const Exact part = solve(c_, attention, queries, {}, parallel_);
      attention.v = attention.k;
      attention.value_dim = attention.head_dim;
      attention.dout = nullptr;
      const Exact means = own_output ? Exact() : solve(c_, attention, queries, {}, parallel_);
      for (size_t i = 0; i < rows.size(); ++i) {
        const double noise = part.query_noise[i];
        rows[i] = blend(rows[i], 1, expected_row(c_.dtype, part.queries[i].dq, noise), 1);
        if (own_output) continue;
        rows[i] = blend(rows[i], 1, expected_row(c_.dtype, means.queries[i].out, noise),
                        c_.scale * (part.queries[i].delta - merged.queries[i].delta));
      }
    }
    return rows;
  }

  std::vector<RowId> pulling_in(const RowId& key) const {
    std::vector<RowId> rows = input_.nonzero_dout_rows;
    std::erase_if(rows, [&](const RowId& row) {
      return row.batch != key.batch || row.head / c_.group() != key.head;
    });
    return rows;
  }

  // Solving a group's queries is quadratic, and theory after theory asks for the suspect's.
  const Exact& queries_of(const RowId& key) {
    const RowId group{key.batch, 0, key.head};
    if (solved_group_ != group) solved_ = solve(c_, whole_, pulling_in(key), {}, parallel_);
    solved_group_ = group;
    return solved_;
  }

  // Gives `visit` the keys of one batch row and KV head at a time, with their solved queries, and
  // emit(index of a key, the queries that make its gradients).
  template <class Visit>
  Expected by_group(const Sample& sample, Visit visit) {
    std::map<RowId, std::vector<size_t>> groups;
    for (size_t i = 0; i < sample.keys.size(); ++i)
      groups[{sample.keys[i].batch, 0, sample.keys[i].head}].push_back(i);
    std::vector<ExpectedRow> dk(sample.keys.size());
    std::vector<ExpectedRow> dv(sample.keys.size());
    for (const auto& entry : groups) {
      const std::vector<size_t>& members = entry.second;
      std::vector<RowId> keys(members.size());
      std::ranges::transform(members, keys.begin(), [&](size_t i) { return sample.keys[i]; });
      const Exact& solved = queries_of(entry.first);
      visit(keys, solved, [&](size_t i, const std::vector<const reference::Query*>& queries) {
        const reference::Key key =
            reference::key_gradients(whole_, {keys[i].batch, keys[i].token, keys[i].head}, queries);
        dk[members[i]] = expected_row(c_.dtype, key.dk, solved.key_noise);
        dv[members[i]] = expected_row(c_.dtype, key.dv, solved.key_noise);
      });
    }
    return {{TensorId::dk, dk}, {TensorId::dv, dv}};
  }

  const CheckInput& input_;
  const Case& c_;
  ParallelFor& parallel_;
  reference::Attention whole_;
  std::optional<RowId> solved_group_;
  Exact solved_;
};

template <class Counts>
Family partial(const std::shared_ptr<Parts>& parts, std::string words, Counts counts) {
  return {{std::move(words),
           [=](const Sample& sample) { return parts->partial_sums(sample, counts); }}};
}

void add_partial_sums(std::vector<Family>& theories, const FailedTensor& suspect,
                      const std::shared_ptr<Parts>& parts) {
  const int64_t group = suspect.input.c().group();
  for (const int64_t member :
       group > 1 ? std::vector<int64_t>{0, group - 1} : std::vector<int64_t>{}) {
    theories.push_back(partial(
        parts,
        text("the gradient from only the {} query head of each group: groups are not summed",
             member == 0 ? "first" : "last"),
        [=](const RowId& query, const RowId&) { return query.head % group == member; }));
  }
  for (const Sharding& s : suspect.shardings) {
    for (int step = s.ranks() - 1; step >= 0; --step) {
      theories.push_back(
          partial(parts,
                  text("the gradient without the part that rank r+{} adds to rank r's keys{} ({})",
                       step, step == s.ranks() - 1 ? ": the last hop is missed" : "", s.label()),
                  [&s, step](const RowId& query, const RowId& key) {
                    return s.step(query.token, key.token) != step;
                  }));
    }
    theories.push_back(partial(
        parts,
        text("the gradient from each rank's own queries alone: the others' never return ({})",
             s.label()),
        [&s](const RowId& query, const RowId& key) {
          return s.step(query.token, key.token) == 0;
        }));
  }
}

}  // namespace

std::vector<Family> assembly_mistakes(const FailedTensor& suspect) {
  const auto parts = std::make_shared<Parts>(suspect);
  std::vector<Family> theories;
  if (is_per_key(suspect.tensor)) add_partial_sums(theories, suspect, parts);
  for (const Sharding& s : suspect.shardings) {
    for (const bool variant : {false, true}) {
      if (suspect.tensor == TensorId::out) {
        theories.push_back(
            {{text("blocks that are averaged, not weighted by their LSE ({})", s.label()),
              [&s, parts, variant](const Sample& sample) {
                return parts->unweighted_merge(sample, s, variant);
              }}});
      } else if (is_gradient(suspect.tensor)) {
        theories.push_back(
            {{text("a backward pass that uses each block's own LSE{}, not the merged one ({})",
                   variant ? " and output" : "", s.label()),
              [&s, parts, variant](const Sample& sample) {
                return parts->block_lse(sample, s, variant);
              }}});
      }
    }
  }
  return theories;
}

}  // namespace ringbench
