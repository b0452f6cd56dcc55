#include "tests/unit/tool/proof.hpp"

#include <deque>

#include "kernels/random.hpp"
#include "tool/plan/cost.hpp"

namespace ringbench {
namespace {

using Label = uint64_t;

struct Flaw {
  std::string what;
};

void require(bool condition, const char* otherwise) {
  if (!condition) throw Flaw{otherwise};
}

// The interface's definition, written out again.
bool visible(const Case& c, int64_t b, int64_t query, int64_t key) {
  const int64_t position = c.query_position(b, query);
  if (query >= c.real_queries(b) || key >= c.real_keys(b)) return false;
  if (is_causal(c.mask) && key > position) return false;
  if (c.window > 0 && std::abs(position - key) >= c.window) return false;
  int64_t begin = 0;
  for (const int64_t length : c.documents) {
    if (key >= begin && key < begin + length) return position >= begin && position < begin + length;
    begin += length;
  }
  return true;
}

Label label(std::string_view tensor, int64_t b, int64_t token, int64_t head) {
  return row_key(tensor[0], b, token, head);
}

Label pair_label(Label q, Label k, Label v) { return derive(derive(q, k), v); }

template <class Visit>
void for_each_row(const Shape& shape, Visit visit) {
  for (int64_t b = 0; b < shape.batch; ++b) {
    for (int64_t row = 0; row < shape.rows; ++row) {
      for (int64_t head = 0; head < shape.heads; ++head) visit(b, row, head);
    }
  }
}

class LabelledRank {
 public:
  LabelledRank(const Case& c, const Plan& plan, int rank)
      : c_(c), plan_(plan), ports_(plan.ports(rank)) {
    for (const auto& [buffer, bytes] : buffers_of(plan, rank)) {
      memory_[buffer].assign(bytes, derive(rank, bytes));  // nothing starts as zero
    }
    for (const Port& port : ports_.inputs) {
      for_each_row(port.view.shape, [&](int64_t b, int64_t row, int64_t head) {
        at(port.view, b, row, head) = label(port.name, b, port.shard.token(row), head);
      });
    }
  }

  const Ports& ports() const { return ports_; }
  std::span<Label> cells(const Span& span) {
    return std::span(memory_.at(span.buffer)).subspan(span.offset, span.count);
  }
  Label& at(const View& view, int64_t b, int64_t row, int64_t head) {
    return memory_.at(view.buffer).at(view.offset + view.strides.offset(b, row, head));
  }

  void run(const op::Attend& o) {
    for_each_row(o.result.out.shape, [&](auto... row) {
      at(o.result.out, row...) = (o.prior.out ? at(o.prior.out, row...) : 0) + (o.sinks ? 1 : 0);
    });
    for_each_pair(o.pairing, [&](int64_t b, int64_t query, int64_t head, int64_t, Label pair) {
      at(o.result.out, b, query, head) += pair;
    });
  }

  void run(const op::AttendBackward& o) {
    for_each_pair(o.pairing, [&](int64_t b, int64_t query, int64_t head, int64_t key, Label pair) {
      at(o.dq, b, query, head) += pair;
      at(o.dkv.k, b, key, head / c_.group()) += pair;
      at(o.dkv.v, b, key, head / c_.group()) += pair;
    });
  }

  void run(const op::Clear& o) { std::ranges::fill(cells(o.target), 0); }
  void run(const op::Copy& o) { copy(o.target, o.source, o.addend); }
  void run(const op::Weigh& o) { copy(o.sums, o.partial.out, {}); }
  void run(const op::Normalize& o) { copy(o.result.out, o.sums, {}); }
  void run(const op::RowDots&) {}
  void run(const auto&) { throw Flaw{"an operation that the proof does not know"}; }

 private:
  void copy(const View& target, const View& source, const View& addend) {
    for_each_row(target.shape, [&](auto... row) {
      at(target, row...) = at(source, row...) + (addend ? at(addend, row...) : 0);
    });
  }

  // The kernels' contract: neither end decreases, and none reaches past the real rows.
  static void require_sound(std::span<const Interval> intervals, int64_t real_rows) {
    Interval before;
    for (const Interval& interval : intervals) {
      require(before.first <= interval.first && before.last <= interval.last,
              "an interval's end decreases");
      require(interval.first <= interval.last && interval.last <= real_rows,
              "an interval reaches padding");
      before = interval;
    }
  }

  template <class Visit>
  void for_each_pair(const op::Pairing& p, Visit visit) {
    const int64_t queries = p.queries.size();
    const int64_t keys = p.keys.size();
    require(queries == p.q.shape.rows && keys == p.kv.k.shape.rows,
            "a view does not fit its shard");
    const auto intervals = intervals_of(plan_.visibility, p.queries, p.keys);
    const auto transposed = transpose(intervals, c_.batch, keys);
    int64_t pairs = 0;
    for (int64_t b = 0; b < c_.batch; ++b) {
      require_sound(std::span(intervals).subspan(b * queries, queries),
                    p.keys.rows_before(c_.real_keys(b)));
      require_sound(std::span(transposed).subspan(b * keys, keys),
                    p.queries.rows_before(c_.real_queries(b)));
      for (int64_t query = 0; query < queries; ++query) {
        for (int64_t key = 0; key < keys; ++key) {
          const auto holds = [](const Interval& i, int64_t row) {
            return row >= i.first && row < i.last;
          };
          const bool seen = holds(intervals[b * queries + query], key);
          require(seen == holds(transposed[b * keys + key], query),
                  "the transposed intervals differ");
          pairs += seen ? 1 : 0;
          for (int64_t head = 0; seen && head < c_.heads; ++head) {
            const int64_t kv_head = head / c_.group();
            visit(b, query, head, key,
                  pair_label(at(p.q, b, query, head), at(p.kv.k, b, key, kv_head),
                             at(p.kv.v, b, key, kv_head)));
          }
        }
      }
    }
    require(pairs == count_pairs(plan_.visibility, p.queries, p.keys),
            "the closed-form pair count is wrong");
  }

  const Case& c_;
  const Plan& plan_;
  Ports ports_;
  std::map<Buffer, std::vector<Label>> memory_;
};

void require_nothing_touched_in_flight(const Step& step) {
  const auto apart = [](const Span& a, const Span& b) {
    return a.buffer != b.buffer || a.offset + a.count <= b.offset || b.offset + b.count <= a.offset;
  };
  for (const Transfer& transfer : step.transfers) {
    const auto clear_of = [&](const Span& span) { return apart(span, transfer.span); };
    const bool writes = transfer.kind != TransferKind::send;
    for (const Operation& operation : step.operations) {
      const Accesses accesses = accesses_of(operation);
      require(std::ranges::all_of(accesses.writes, clear_of), "a buffer is written in flight");
      require(!writes || std::ranges::all_of(accesses.reads, clear_of),
              "a buffer is read while it arrives");
    }
    for (const Transfer& other : step.transfers) {
      require(!writes || &other == &transfer || clear_of(other.span),
              "two transfers share a buffer");
    }
  }
}

void transfer(const std::vector<Step>& steps, std::deque<LabelledRank>& ranks) {
  std::map<std::pair<int, int>, std::deque<Span>> sent;
  std::vector<std::span<Label>> summed;
  for (int rank = 0; rank < std::ssize(steps); ++rank) {
    for (const Transfer& t : steps[rank].transfers) {
      require(t.span.count > 0 && t.peer != rank, "an empty transfer, or one to the same rank");
      if (t.kind == TransferKind::send) sent[{rank, t.peer}].push_back(t.span);
      if (t.kind == TransferKind::all_sum) summed.push_back(ranks[rank].cells(t.span));
    }
  }
  for (int rank = 0; rank < std::ssize(steps); ++rank) {
    for (const Transfer& t : steps[rank].transfers) {
      if (t.kind != TransferKind::receive) continue;
      std::deque<Span>& queue = sent[{t.peer, rank}];
      require(!queue.empty(), "a receive has no send");
      require(queue.front().count == t.span.count && queue.front().dtype == t.span.dtype,
              "a send and its receive differ");
      std::ranges::copy(ranks[t.peer].cells(queue.front()), ranks[rank].cells(t.span).begin());
      queue.pop_front();
    }
  }
  require(std::ranges::all_of(sent, [](const auto& pair) { return pair.second.empty(); }),
          "a send has no receive");
  require(summed.empty() || summed.size() == ranks.size(), "a rank misses a reduction");
  for (size_t i = 0; !summed.empty() && i < summed.front().size(); ++i) {
    Label total = 0;
    for (const auto cells : summed) total += cells[i];
    for (const auto cells : summed) cells[i] = total;
  }
}

Label expected_label(const Case& c, std::string_view tensor, int64_t b, int64_t token,
                     int64_t head) {
  const bool of_key = tensor == "dk" || tensor == "dv";
  Label sum = tensor == "out" && c.sinks ? 1 : 0;
  for (int64_t other = 0; other < (of_key ? c.query_len : c.seq_len); ++other) {
    const auto [query, key] = of_key ? std::pair(other, token) : std::pair(token, other);
    if (!visible(c, b, query, key)) continue;
    for (int64_t h = 0; h < c.heads; ++h) {
      const int64_t kv_head = h / c.group();
      if ((of_key ? kv_head : h) != head) continue;
      sum += pair_label(label("q", b, query, h), label("k", b, key, kv_head),
                        label("v", b, key, kv_head));
    }
  }
  return sum;
}

void require_right_outputs(const Case& c, const Plan& plan, std::deque<LabelledRank>& ranks) {
  std::map<std::string_view, std::vector<int>> owners;
  for (LabelledRank& rank : ranks) {
    for (const Port& port : rank.ports().outputs) {
      std::vector<int>& counts = owners[port.name];
      counts.resize(port.name == "dk" || port.name == "dv" ? c.seq_len : c.query_len);
      for (int64_t row = 0; row < port.shard.size(); ++row) ++counts.at(port.shard.token(row));
      if (port.name == "lse") continue;
      for_each_row(port.view.shape, [&](int64_t b, int64_t row, int64_t head) {
        require(rank.at(port.view, b, row, head) ==
                    expected_label(c, port.name, b, port.shard.token(row), head),
                "a pair is missed, repeated or computed on the wrong data");
      });
    }
  }
  for (const auto& [name, counts] : owners) {
    require(std::ranges::count(counts, plan.replicated ? c.ranks : 1) == std::ssize(counts),
            "a token has no owner, or two");
  }
}

}  // namespace

std::string disprove(const Case& c, const Plan& plan) {
  std::deque<LabelledRank> ranks;
  for (int rank = 0; rank < c.ranks; ++rank) ranks.emplace_back(c, plan, rank);
  try {
    for (int64_t index = 0; index < plan.steps; ++index) {
      std::vector<Step> steps;
      for (int rank = 0; rank < c.ranks; ++rank) {
        require_nothing_touched_in_flight(steps.emplace_back(plan.step(rank, index)));
        for (const Operation& operation : steps.back().operations) {
          std::visit([&](const auto& o) { ranks[rank].run(o); }, operation);
        }
      }
      transfer(steps, ranks);
    }
    require_right_outputs(c, plan, ranks);
  } catch (const Flaw& flaw) {
    return flaw.what;
  }
  return "";
}

}  // namespace ringbench
