// One rank of the proof: its buffers hold labels, and it runs a plan's operations on them.
#pragma once

#include "tests/unit/tool/labels.hpp"
#include "tool/plan/cost.hpp"
#include "tool/plan/moves.hpp"
#include "tool/plan/pages.hpp"

namespace ringbench::proof {

// A view's elements, with its buffer looked up once.
struct Cells {
  std::vector<Label>* buffer;
  const View& view;

  Label& operator()(int64_t b, int64_t row, int64_t head, int64_t element = 0) const {
    return buffer->at(view.offset + view.strides.offset(b, row, head) + element);
  }
};

// In the local rows and heads of a pairing.
struct Pair {
  int64_t b, query, key, head, kv_head;
  Label label;
};

class LabelledRank {
 public:
  LabelledRank(const Case& c, const Plan& plan, const Answers& answers, int rank)
      : c_(c), plan_(plan), answers_(answers), ports_(plan.ports(rank)) {
    for (const auto& [buffer, bytes] : buffers_of(plan, rank)) {
      memory_[buffer].assign(bytes / 2, derive(rank, bytes));  // nothing starts as zero
    }
    for (const Port& port : ports_.inputs) {
      for_each_row(port.view.shape, [&, input = at(port.view)](int64_t b, int64_t row,
                                                               int64_t head) {
        input(b, row, head) = label(port.tensor, b, port.shard.token(row), port.first_head + head);
      });
    }
  }

  const Ports& ports() const { return ports_; }
  int64_t forward_pairs() const { return forward_pairs_; }
  std::span<Label> cells(const Span& span) {
    return std::span(memory_.at(span.buffer)).subspan(span.offset, span.count);
  }
  Cells at(const View& view) { return {view ? &memory_.at(view.buffer) : nullptr, view}; }

  void run(const op::Attend& o) {
    const Cells out = at(o.result.out);
    const Cells lse = dense(o.result.lse);
    const Cells prior = at(o.prior.out);
    const Cells prior_lse = dense(o.prior.lse);
    const Cells sinks = at(o.sinks);
    for_each_row(o.result.out.shape, [&](int64_t b, int64_t row, int64_t head) {
      const Label sink = o.sinks ? sinks(0, 0, head) : 0;
      out(b, row, head) = sink + (o.prior.out ? prior(b, row, head) : 0);
      lse(b, row, head) = sink + (o.prior.out ? prior_lse(b, row, head) : 0);
    });
    for_each_pair(o.pairing, [&](const Pair& pair) {
      out(pair.b, pair.query, pair.head) += pair.label;
      lse(pair.b, pair.query, pair.head) += pair.label;
      ++forward_pairs_;
    });
  }

  void run(const op::AttendBackward& o) {
    const op::Pairing& p = o.pairing;
    for_each_row(p.q.shape, [&, dout = at(o.dout), lse = dense(o.lse), delta = dense(o.delta)](
                                int64_t b, int64_t row, int64_t head) {
      const int64_t token = p.queries.token(row);
      const Label given = label(TensorId::dout, b, token, p.first_head + head);
      const Label out = answers_.of(TensorId::out, b, token, p.first_head + head);
      require(dout(b, row, head) == given && lse(b, row, head) == out &&
                  delta(b, row, head) == derive(given, out),
              "the backward pass has the wrong dout, LSE or delta");
    });
    require(o.dq.dtype == DType::fp32 && o.dkv.k.dtype == DType::fp32, "a gradient is not fp32");
    for_each_pair(p, [dq = at(o.dq), dk = at(o.dkv.k), dv = at(o.dkv.v)](const Pair& pair) {
      dq(pair.b, pair.query, pair.head) += pair.label;
      dk(pair.b, pair.key, pair.kv_head) += pair.label;
      dv(pair.b, pair.key, pair.kv_head) += pair.label;
    });
  }

  void run(const op::MoveTokens& o) {
    const Cells target = at(o.target);
    const Cells source = at(o.source);
    const Shape& to = o.target.shape;
    const int64_t from_rows = o.source.shape.rows;
    for (const MoveTokens::Move& move : moves_of(c_, o)) {
      for_each_row({1, to.heads, to.dim}, [&](int64_t, int64_t head, int64_t element) {
        target(move.to / to.rows, move.to % to.rows, head, element) =
            source(move.from / from_rows, move.from % from_rows, head, element);
      });
    }
  }

  void run(const op::RowDots& o) {
    for_each_row(o.dots.shape,
                 [dots = dense(o.dots), left = at(o.left), right = at(o.right)](auto... row) {
                   dots(row...) = derive(left(row...), right(row...));
                 });
  }

  void run(const op::Clear& o) { std::ranges::fill(cells(o.target), 0); }
  void run(const op::Copy& o) { copy(o.target, o.source, o.addend); }
  // Labels have no order, so the partials' weights are all 1.
  void run(const op::MaxLse& o) {
    require(o.lses.count == c_.ranks * o.max_lse.shape.elements(), "a maximum lacks a rank's LSEs");
    dense(o.max_lse);
  }
  void run(const op::Weigh& o) { copy(o.sums, o.partial.out, {}); }
  void run(const op::Normalize& o) {
    copy(o.result.out, o.sums, {});
    copy(o.result.lse, o.sums, {});
  }
  void run(const auto&) { throw Flaw{"an operation that the proof does not know"}; }

 private:
  // For what kernels take as a plain array.
  Cells dense(const View& view) {
    require(view.span().count == view.shape.elements(), "an array has gaps");
    return at(view);
  }

  void copy(const View& target, const View& source, const View& addend) {
    for_each_row(target.shape,
                 [&, to = at(target), from = at(source), plus = at(addend)](auto... row) {
                   for (int64_t i = 0; i < std::min(target.shape.dim, source.shape.dim); ++i) {
                     to(row..., i) = from(row..., i) + (addend ? plus(row..., i) : 0);
                   }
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

  // [batch, queries], once they agree with their transpose and with the closed-form count.
  std::vector<Interval> sound_intervals(const op::Pairing& p) const {
    const int64_t queries = p.queries.size();
    const int64_t keys = p.keys.size();
    require(queries == p.q.shape.rows && (p.paged || keys == p.kv.k.shape.rows),
            "a view does not fit its shard");
    auto intervals = intervals_of(plan_.visibility, p.queries, p.keys);
    const auto transposed = transpose(intervals, c_.batch, keys);
    for (int64_t b = 0; b < c_.batch; ++b) {
      require_sound(std::span(intervals).subspan(b * queries, queries),
                    p.keys.rows_before(c_.real_keys(b)));
      require_sound(std::span(transposed).subspan(b * keys, keys),
                    p.queries.rows_before(c_.real_queries(b)));
    }
    const auto holds = [](const Interval& i, int64_t row) {
      return row >= i.first && row < i.last;
    };
    int64_t pairs = 0;
    for_each_row({c_.batch, queries, keys}, [&](int64_t b, int64_t query, int64_t key) {
      const bool seen = holds(intervals[b * queries + query], key);
      require(seen == holds(transposed[b * keys + key], query), "the transposed intervals differ");
      pairs += seen ? 1 : 0;
    });
    require(pairs == count_pairs(plan_.visibility, p.queries, p.keys),
            "the closed-form pair count is wrong");
    return intervals;
  }

  // ALiBi and dropout go by the global token and head that the pairing claims for each row.
  void require_as_claimed(const op::Pairing& p) {
    for_each_row(p.q.shape, [&, q = at(p.q), slopes = dense(p.slopes)](int64_t b, int64_t row,
                                                                       int64_t head) {
      require(q(b, row, head) == label(TensorId::q, b, p.queries.token(row), p.first_head + head),
              "a query is not where its shard says");
      require(!c_.alibi ||
                  slopes(b, 0, head) == label(TensorId::alibi_slopes, b, 0, p.first_head + head),
              "a head has another's slope");
    });
  }

  template <class Visit>
  void for_each_pair(const op::Pairing& p, Visit visit) {
    const std::vector<Interval> intervals = sound_intervals(p);
    require_as_claimed(p);
    const PageTable pages = p.paged ? page_table_of(c_, p.keys) : PageTable{};
    const auto place_of = [&](int64_t b, int64_t key) -> std::pair<int64_t, int64_t> {
      if (!p.paged) return {b, key};
      return {pages.entries.at(b * pages.per_sequence + key / c_.page_size), key % c_.page_size};
    };
    std::vector<int64_t> tokens(p.keys.size());
    for (int64_t key = 0; key < std::ssize(tokens); ++key) tokens[key] = p.keys.token(key);
    const int64_t first_kv = p.first_head / c_.group();
    for_each_row(p.q.shape, [&, q = at(p.q), k = at(p.kv.k), v = at(p.kv.v)](
                                int64_t b, int64_t query, int64_t head) {
      const int64_t kv_head = (p.first_head + head) / c_.group() - first_kv;
      const Interval& seen = intervals[b * p.q.shape.rows + query];
      for (int64_t key = seen.first; key < seen.last; ++key) {
        const auto [outer, row] = place_of(b, key);
        require(k(outer, row, kv_head) == label(TensorId::k, b, tokens[key], first_kv + kv_head),
                "a key is not where its shard says");
        visit(Pair{b, query, key, head, kv_head,
                   pair_label(q(b, query, head), k(outer, row, kv_head), v(outer, row, kv_head))});
      }
    });
  }

  const Case& c_;
  const Plan& plan_;
  const Answers& answers_;
  Ports ports_;
  std::map<Buffer, std::vector<Label>> memory_;  // a label an element
  int64_t forward_pairs_ = 0;
};

}  // namespace ringbench::proof
