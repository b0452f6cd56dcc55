#include "tool/check/output_scan.hpp"

#include <cmath>

namespace ringbench {
namespace {

// What the rows of an output measure: an LSE's value, and else the logarithm of the norm.
class RowSizes {
 public:
  explicit RowSizes(const Shape& shape)
      : shape_(shape), sizes_(shape.batch * shape.heads * shape.rows, NAN) {}

  void set(const RowId& row, float size) {
    sizes_[(row.batch * shape_.heads + row.head) * shape_.rows + row.token] = size;
  }

  // In each stretch of the sequence, these are the rows that lie furthest above and below the
  // median of their head. Garbage, zeros and a doubled tile all stand out in this way.
  std::vector<RowId> outliers() const {
    constexpr int kStretches = 16;
    std::vector<RowId> rows;
    for (int stretch = 0; stretch < kStretches; ++stretch) {
      const Shard tokens = Shard::contiguous(shape_.rows, kStretches, stretch);
      Outlier above, below;
      for (int64_t series = 0; series < shape_.batch * shape_.heads; ++series)
        find_outliers(series, tokens, above, below);
      for (const Outlier& outlier : {above, below}) {
        if (outlier.distance > 0) rows.push_back(outlier.row);
      }
    }
    return rows;
  }

 private:
  struct Outlier {
    float distance = 0;
    RowId row;
  };

  void find_outliers(int64_t series, const Shard& tokens, Outlier& above, Outlier& below) const {
    const float* own = &sizes_[series * shape_.rows];
    std::vector<float> known;
    std::copy_if(own + tokens.begin, own + tokens.end, std::back_inserter(known),
                 [](float size) { return !std::isnan(size); });
    if (known.empty()) return;
    const auto middle = known.begin() + std::ssize(known) / 2;
    std::ranges::nth_element(known, middle);
    for (int64_t token = tokens.begin; token < tokens.end; ++token) {
      const RowId row{series / shape_.heads, token, series % shape_.heads};
      if (own[token] - *middle > above.distance) above = {own[token] - *middle, row};
      if (*middle - own[token] > below.distance) below = {*middle - own[token], row};
    }
  }

  Shape shape_;
  std::vector<float> sizes_;  // A row that was not measured has NaN.
};

class OutputScanner {
 public:
  OutputScanner(const CheckInput& input, TensorId tensor, const RowKinds& kinds)
      : input_(input),
        tensor_(tensor),
        kinds_(kinds),
        shape_(shape_of(input.c(), tensor)),
        sizes_(shape_),
        values_(shape_.dim),
        dout_(input.c().value_dim) {}

  void scan_part(int rank, const OutputCopies& copies, const ParallelFor& parallel) {
    const OutputPart& part = input_.outputs.at(tensor_).parts[rank];
    TotalsScan totals(tensor_, input_.inputs);
    rank_ = input_.partial_rank.value_or(rank);
    for (RowId local; local.batch < shape_.batch; ++local.batch) {
      for (local.token = 0; local.token < part.rows; ++local.token) {
        parallel.checkpoint();
        const int64_t token = part.token(local.batch, local.token);
        const OutputCopies::Place here{rank, static_cast<int32_t>(local.token)};
        const bool is_first_copy = token >= 0 && copies.first(local.batch, token) == here;
        for (local.head = 0; local.head < shape_.heads; ++local.head) {
          part.read(local, values_);
          see({local.batch, token, local.head}, is_first_copy, totals);
        }
      }
    }
    scan_.totals.push_back(totals.finish());
  }

  OutputScan finish() {
    std::ranges::copy(sizes_.outliers(), std::back_inserter(scan_.unusual_rows));
    return std::move(scan_);
  }

 private:
  void see(const RowId& row, bool is_first_copy, TotalsScan& totals) {
    const RowKind kind = row.token < 0 ? RowKind::padding : kinds_.of(tensor_, row);
    if (is_first_copy && kind == RowKind::real) ++scan_.rows;
    if (is_first_copy && kind == RowKind::sees_no_key) ++scan_.rows_without_key;
    if (kind != RowKind::real) return see_undefined(row, kind);

    const auto is_bad = [](float value) { return !std::isfinite(value); };
    if (note_if(scan_.not_finite, row, is_bad)) {
      constexpr int64_t kEnoughToDiagnose = 32;
      if (scan_.not_finite.count <= kEnoughToDiagnose) scan_.unusual_rows.push_back(row);
    } else if (!is_per_head(tensor_)) {
      totals.add(row, values_, is_first_copy);
      measure(row);
    }
  }

  void measure(const RowId& row) {
    if (tensor_ == TensorId::lse) return sizes_.set(row, values_[0]);
    const double norm = norm_of(values_);
    if (norm == 0 && tensor_ == TensorId::dq && has_zero_dout(row)) return;
    constexpr double kTiny = 1e-60;  // It gives a row of zeros a size.
    sizes_.set(row, static_cast<float>(std::log(norm + kTiny)));
  }

  // Stacks differ in what they leave in such a row. It only must not reach a weight's gradient.
  void see_undefined(const RowId& row, RowKind kind) {
    if (tensor_ == TensorId::lse) {
      if (kind == RowKind::padding) return;
      note_if(scan_.not_finite_padding, row, [](float lse) { return std::isnan(lse); });
      constexpr float kNoWeight = -1e4;
      const auto takes_weight = [](float lse) { return std::isfinite(lse) && lse > kNoWeight; };
      if (input_.partial_rank) note_if(scan_.finite_empty_lse, row, takes_weight);
      return;
    }
    if (note_if(scan_.not_finite_padding, row, [](float value) { return !std::isfinite(value); }))
      return;
    if (is_per_key(tensor_) || (tensor_ == TensorId::dq && row.token >= 0 && has_zero_dout(row)))
      note_if(scan_.nonzero_padding, row, [](float value) { return value != 0; });
  }

  bool has_zero_dout(const RowId& row) {
    input_.inputs.at(TensorId::dout).read(row, dout_);
    return norm_of(dout_) == 0;
  }

  template <class Predicate>
  bool note_if(BadRows& bad, const RowId& row, Predicate is_bad) {
    const auto found = std::ranges::find_if(values_, is_bad);
    if (found == values_.end()) return false;
    if (bad.count++ > 0) return true;
    bad.first = {.row = row,
                 .index = found - values_.begin(),
                 .rank = rank_,
                 .actual = *found,
                 .expected = NAN};
    return true;
  }

  const CheckInput& input_;
  TensorId tensor_;
  const RowKinds& kinds_;
  Shape shape_;
  RowSizes sizes_;
  std::vector<float> values_, dout_;
  int rank_ = 0;
  OutputScan scan_;
};

}  // namespace

RowKinds::RowKinds(const CheckInput& input, const reference::Mask& mask, ParallelFor& parallel)
    : query_len_(input.c().query_len),
      seq_len_(input.c().seq_len),
      heads_(input.c().heads),
      queries_(input.c().batch * query_len_ * heads_, RowKind::padding),
      keys_(input.c().batch * seq_len_, RowKind::padding) {
  for (int64_t i = 0; i < std::ssize(keys_); ++i) {
    if (input.mask.is_real_key(i / seq_len_, i % seq_len_)) keys_[i] = RowKind::real;
  }
  constexpr int64_t kTokensATask = 1024;
  const int64_t tokens = input.c().batch * query_len_;
  parallel.run(ceil_div(tokens, kTokensATask), [&](int64_t task) {
    for (int64_t i = task * kTokensATask; i < std::min((task + 1) * kTokensATask, tokens); ++i) {
      reference::Row row{.batch = i / query_len_, .token = i % query_len_};
      if (!input.mask.is_real_query(row.batch, row.token)) continue;
      for (; row.head < heads_; ++row.head)
        queries_[i * heads_ + row.head] = mask.sees_any(row) ? RowKind::real : RowKind::sees_no_key;
    }
  });
}

RowKind RowKinds::of(TensorId tensor, const RowId& row) const {
  if (is_per_head(tensor)) return RowKind::real;
  return is_per_key(tensor) ? of_key(row) : of_query(row);
}

OutputCopies::OutputCopies(const GivenOutput& output, const Shape& shape)
    : output_(&output), tokens_(shape.rows), firsts_(shape.batch * shape.rows) {
  for (int32_t rank = 0; rank < std::ssize(output.parts); ++rank) {
    const OutputPart& part = output.parts[rank];
    for (int64_t b = 0; b < shape.batch; ++b) {
      for (int32_t row = 0; row < part.rows; ++row) {
        const int64_t token = part.token(b, row);
        if (token < 0) continue;
        const int64_t index = b * tokens_ + token;
        if (firsts_[index].rank < 0) {
          firsts_[index] = {rank, row};
        } else {
          others_.emplace(index, Place{rank, row});
        }
      }
    }
  }
}

OutputScan scan_output(const CheckInput& input, TensorId tensor, const RowKinds& kinds,
                       const OutputCopies& copies, const ParallelFor& parallel) {
  OutputScanner scanner(input, tensor, kinds);
  for (int rank = 0; rank < std::ssize(input.outputs.at(tensor).parts); ++rank)
    scanner.scan_part(rank, copies, parallel);
  return scanner.finish();
}

}  // namespace ringbench
